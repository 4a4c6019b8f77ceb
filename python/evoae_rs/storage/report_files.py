"""A report's files, and which of the files in their places are ours."""

from collections.abc import Mapping
from pathlib import Path

from evoae_rs.errors import InputError
from evoae_rs.storage.files import remove_partials, write_bytes
from evoae_rs.storage.versions import UNLISTED_REPORT_PARTS

PAGE, PARTS = "report.html", "report"
_LIST = ".evoae-rs-parts"
#: The start of every page of ours holds this.
_SIGNATURE = b"""content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">"""


def report_files(folder: Path) -> list[str]:
    """Return the files of a folder's report that we wrote, as paths from that folder."""
    page, listed, ours = folder / PAGE, folder / PARTS / _LIST, []
    if page.is_file():
        with page.open("rb") as file:
            ours = [PAGE] if _SIGNATURE in file.read(400) else []
    if listed.is_file():
        names = {*listed.read_text("utf-8", "replace").split(), _LIST}
    else:
        names = set(UNLISTED_REPORT_PARTS if ours else ())
    found = () if (folder / PARTS).is_symlink() else (folder / PARTS).glob("*")
    return ours + sorted(f"{PARTS}/{path.name}" for path in found if path.name in names)


def write_report_files(folder: Path, page: bytes, parts: Mapping[str, bytes]) -> Path:
    """Write a report in the place of any earlier one, and return its page's path."""
    ours = set(report_files(folder)) - {f"{PARTS}/{_LIST}"}
    files = {f"{PARTS}/{name}": content for name, content in parts.items()} | {PAGE: page}
    for name in sorted(files.keys() - ours):
        if (folder / name).exists():
            raise InputError(f"{folder / name} was not written by evoae-rs; move it away first")
    remove_partials(folder / PARTS)
    for name in ours - files.keys():
        (folder / name).unlink()
    write_bytes(folder / PARTS / _LIST, "\n".join(parts).encode())
    for name, content in files.items():
        write_bytes(folder / name, content)
    return folder / PAGE
