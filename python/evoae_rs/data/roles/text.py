"""What a column of text holds."""

import re
from collections import Counter

from evoae_rs.data.cells import BOOLEANS, Cells
from evoae_rs.data.numbers import Spelling, parse_number
from evoae_rs.data.times import looks_like_time

_WITH_UNIT = re.compile(
    r"[-+]?[$€£]\s?[-+]?[\d.,]+|[-+]?[\d.,]+\s?([%$€£]|°\w?)|[-+]?[\d.,]+\s[A-Za-zµ/]{1,5}"
    r"|\([\d.,]+\)|[\d.,]+-|[<>≤≥]=?\s?[-+]?[\d.,]+"
)
_JOINED_UNIT = re.compile(r"[-+]?[\d.,]+([A-Za-zµ/]{1,5})")


def kind_of(cells: Cells, spelling: Spelling) -> str:
    """Return a column's kind, or if that is text, what most of the text is."""
    return _kind_of_text(cells.sample(spelling), spelling) if cells.kind == "text" else cells.kind


def _kind_of_text(sample: dict[str, int], spelling: Spelling) -> str:
    """Return what most of some text is: number, boolean, time, quantity or just text."""
    cells = {cell: n for cell, n in sample.items() if not spelling.is_missing(cell)}
    if not cells:
        return "text" if sample else "number"
    words = {cell: n for cell, n in cells.items() if parse_number(cell, spelling.decimal) is None}
    total, numbers = sum(cells.values()), len(cells) - len(words)
    quantities = sum(n for cell, n in words.items() if _WITH_UNIT.fullmatch(cell))
    if 2 * sum(words.values()) <= total or (len(words) <= 2 and numbers >= 10 and not quantities):
        return "number"
    if all(cell.lower() in BOOLEANS for cell in cells):
        return "boolean"
    some = list(words)[:20]
    if 2 * sum(map(looks_like_time, some)) > len(some):
        return "time"
    other_mark = "." if spelling.decimal == "," else ","
    if all(parse_number(cell, other_mark) is not None for cell in some):
        return "number"
    units = Counter(found and found[1] for found in map(_JOINED_UNIT.fullmatch, words))
    joined = None not in units and len(units) == 1 and len(words) > 2
    return "quantity" if joined or 2 * quantities > sum(words.values()) else "text"
