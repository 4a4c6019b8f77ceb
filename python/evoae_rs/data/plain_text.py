"""A text file in the one form that polars reads: UTF-8, with single separators and sound quotes.

Each step returns the file that it was given, or a temporary copy if something had to change.
"""

import codecs
import csv
import gzip
import io
import mmap
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from evoae_rs.errors import InputError, reading
from evoae_rs.limits import MAX_UNPACKED_BYTES, check_unpacked

File = IO[bytes]
_BLOCK, _LONGEST_LINE = 2**17, 2**24
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "cp1252"]


def lines_of(file: File) -> Iterator[str]:
    """Yield the lines of a UTF-8 file from its start, each with its own ending."""
    with open(file.fileno(), encoding="utf-8-sig", newline="", closefd=False) as text:
        text.seek(0)
        yield from text


def _blocks(file: File) -> Iterator[bytes]:
    file.seek(0)
    while block := file.read(_BLOCK):
        yield block + file.readline(_LONGEST_LINE)


def _copy(pieces: Iterable[bytes], origin: Path) -> File:
    """Write a temporary file. Its byte-order mark keeps polars from taking it for a packed one."""
    copy = TemporaryFile()  # noqa: SIM115
    copy.write(codecs.BOM_UTF8)
    for piece in pieces:
        copy.write(piece.removeprefix(codecs.BOM_UTF8) if copy.tell() == 3 else piece)
        if copy.tell() > MAX_UNPACKED_BYTES:
            check_unpacked(copy.tell(), origin)
    copy.flush()
    return copy


def as_utf8(path: Path, encoding: str | None) -> tuple[File, bool]:
    """Open a file, gzipped or not, as UTF-8. Also returns whether it holds a quote anywhere."""
    with reading(path, OSError, EOFError, zlib.error, reason="it is not a whole gzip file"):
        raw = path.open("rb")
        start = raw.read(2)
        raw.seek(0)
        file: File = gzip.GzipFile(fileobj=raw) if start == b"\x1f\x8b" else raw  # type: ignore[assignment]
        quotes, unusual = False, None
        for block in _blocks(file):
            quotes = quotes or b'"' in block
            if unusual is None and (not block.isascii() or b"\0" in block):
                unusual = block
                encoding = encoding or _encoding_of(block, path)
            if quotes and unusual:
                break
        name = codecs.lookup(encoding or "utf-8").name
        # To polars, a file that starts with x^ or the like is zlib's.
        if file is raw and name in ("utf-8", "utf-8-sig") and start not in (b"x^", b"x\xda"):
            return raw, quotes
        file.seek(0)
        with raw, io.TextIOWrapper(file, name, newline="") as text:
            try:
                return _copy(iter(lambda: text.read(_BLOCK).encode(), b""), path), quotes
            except UnicodeError:
                raise not_text(path, name) from None


def not_text(path: object, encoding: str) -> InputError:
    """Return the refusal of a file that is not in the encoding that it was read in."""
    return InputError(f"{path} is not {encoding} text throughout; name its own with --encoding")


def _encoding_of(block: bytes, path: Path) -> str:
    from charset_normalizer import from_bytes

    # A block that ends with a line of UTF-16 lacks that line's last byte.
    whole = (block + b"\n")[: (len(block) + 1) // 2 * 2]
    found = from_bytes(
        whole, cp_isolation=_ENCODINGS, threshold=1.0, preemptive_behaviour=False
    ).best()
    if found is None or "\0" in str(found):
        raise InputError(
            f"cannot tell what {path} holds: use text in UTF-8, UTF-16 or Windows-1252, or a "
            "Parquet, xlsx, npy, npz or IDX file; --encoding names any other encoding"
        )
    return found.encoding


def split_at_spaces(line: str) -> list[str]:
    """Return the cells between runs of spaces and tabs. A # that marks a header is left out."""
    line = line.strip().removeprefix("# ")
    if '"' not in line:
        return line.split()
    return next(csv.reader([line.replace("\t", " ").strip()], delimiter=" ", skipinitialspace=True))


def with_tabs(file: File, path: Path, titles: int) -> File:
    """Put a tab for each run of spaces. The first lines, which are `titles`, stay one cell each."""

    def converted() -> Iterator[bytes]:
        for number, line in enumerate(lines_of(file)):
            cells = [" ".join(line.split())] if number < titles else split_at_spaces(line)
            if '"' in line:
                cells = ['"' + cell.replace('"', '""') + '"' for cell in cells]
            yield ("\t".join(cells) + "\n").encode()

    with file:
        return _copy(converted(), path)


def with_sound_quotes(file: File, path: Path, separator: str, width: int) -> File:
    """Quote the cells in which a quote is a character, as in 2" pipe or a ditto mark."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        changes = _quote_changes(text, separator.encode(), width)
        if (first := next(changes, None)) is None:
            return file

        def pieces() -> Iterator[bytes]:
            done, change = 0, first
            while done < len(text):
                start, end, cell = change or (len(text), len(text), b"")
                yield from (text[at : min(start, at + _BLOCK)] for at in range(done, start, _BLOCK))
                yield cell
                done, change = end, next(changes, None)  # type: ignore[assignment]

        with file:
            return _copy(pieces(), path)


def _quote_changes(
    text: mmap.mmap, separator: bytes, width: int
) -> Iterator[tuple[int, int, bytes]]:
    """Yield the start and the end of each cell that polars would misread, and what it should be."""
    edge = re.escape(separator) + rb"\r\n"
    sound = re.compile(rb'(?:[^"]++|(?<![^%b])"(?:[^"\r\n]++|"")*+"(?![^%b]))*+' % (edge, edge))
    in_quotes = re.compile(rb' *("(?:[^"]++|"")*+") *(?![^%b])' % edge)
    plain, line = re.compile(rb"[^%b]*" % edge), re.compile(rb"[^\r\n]*")
    first = len(codecs.BOM_UTF8) if text[:3] == codecs.BOM_UTF8 else 0
    done = first

    def end_of(pattern: re.Pattern[bytes], start: int) -> int:
        found = pattern.match(text, start)
        return found.end() if found else start

    def back_to(marks: bytes, end: int, least: int) -> int:
        # Each mark is sought only after the last one found, so a mark that is absent costs little.
        for mark in marks:
            least = max(least, text.rfind(bytes([mark]), least, end) + 1)
        return least

    while (quote := end_of(sound, done)) < len(text):
        start = back_to(separator + b"\n\r", quote, done)
        cell = in_quotes.match(text, start)
        if cell and re.search(rb"[\r\n]", cell[1]):
            # Read without its quotes, a true cell of several lines does not make whole rows.
            begin = back_to(b"\n\r", start, max(first, start - _LONGEST_LINE))
            rows = [
                row for row in text[begin : end_of(line, cell.end())].splitlines() if row.strip()
            ]
            cell = None if all(row.count(separator) == width - 1 > 0 for row in rows) else cell
        done = cell.end() if cell else end_of(plain, start)
        old = text[start:done]
        if (new := cell[1] if cell else b'"' + old.replace(b'"', b'""') + b'"') != old:
            yield start, done, new
