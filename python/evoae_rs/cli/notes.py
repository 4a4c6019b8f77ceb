"""Remarks beside a command's results."""

import sys
from contextlib import suppress


def note(text: str) -> None:
    """Print a remark to standard error. A run goes on without one that cannot be shown."""
    with suppress(OSError):
        print(text, file=sys.stderr)
