"""Dates and times as people write them, as seconds since 1970. An offset leads to UTC."""

import re
from collections.abc import Iterable
from datetime import date
from functools import lru_cache

DAY, WEEK = 86_400, 604_800
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_CLOCK = re.compile(
    r"(?:^|[ T,_]+)(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?(?:([ap])\.?m\.?)? ?"
    r"(?:Z|UTC|GMT)?(?:([-+])(\d\d):?(\d\d)?)?$",
    re.I | re.A,
)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)(?:[-/.](\d\d?))?", re.A)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(?:(\d\d?)\2 ?(\d{4}|\d\d)|(\d{4}))", re.A)
_NAMED = re.compile(
    r"(?:[a-z]{3,9},? )??(?:(\d\d?)(?:st|nd|rd|th|\.)?[- ]?)?"
    rf"({'|'.join(_MONTHS)})[a-z]*\.?(?:[- ](\d\d?)(?:st|nd|rd|th)?,?)??[- ,]*(\d{{4}}|\d\d)",
    re.I | re.A,
)


def _split(cell: str) -> tuple[str, float | None]:
    """Return a cell's date, and its time of day in seconds unless that is impossible."""
    clock = _CLOCK.search(cell)
    if not clock:
        return cell, 0.0
    hour, minute, second, half, sign, hours, minutes = clock.groups()
    hour = int(hour) % 12 + 12 * (half in "pP") if half else int(hour)
    seconds = float((second or "0").replace(",", "."))
    offset = 60 * (60 * int(hours) + int(minutes or 0)) * int(f"{sign}1") if sign else 0
    sound = hour <= 24 and int(minute) < 60 and seconds < 61
    return cell[: clock.start()], 3600 * hour + 60 * int(
        minute
    ) + seconds - offset if sound else None


@lru_cache(2**16)
def _days(text: str, day_first: bool) -> int | None:
    if found := _YEAR_FIRST.fullmatch(text):
        year, month, day = found.groups()
    elif found := _YEAR_LAST.fullmatch(text):
        first, mark, second, year, lone_year = found.groups()
        day, month = (first, second) if second and (day_first or mark == ".") else (second, first)
        year = year or lone_year
    elif found := _NAMED.fullmatch(text):
        day, month, year = found[1] or found[3], _MONTHS.index(found[2].lower()) + 1, found[4]
    else:
        return None
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
    try:
        return (date(century + int(year), int(month), int(day or 1)) - date(1970, 1, 1)).days
    except ValueError:
        return None


def parse_time(cell: str, day_first: bool) -> float | None:
    """Return the time that a stripped cell holds, if it holds one. A clock alone is on day 0."""
    text, seconds = _split(cell)
    days = _days(text, day_first) if text else 0
    return None if days is None or seconds is None else DAY * days + seconds


def looks_like_time(cell: str) -> bool:
    """Whether a cell is a time under either order of day and month."""
    return any(parse_time(cell, day_first) is not None for day_first in (True, False))


def find_order(cells: Iterable[str]) -> tuple[bool | None, str | None]:
    """Return whether the day comes first, if any date shows it, and else a date that needs it."""
    unclear = None
    for text in {_split(cell)[0] for cell in cells}:
        one, other = _days(text, True), _days(text, False)
        if (one is None) != (other is None):
            return other is None, None
        if one != other:
            unclear = min(unclear or text, text)
    return None, unclear
