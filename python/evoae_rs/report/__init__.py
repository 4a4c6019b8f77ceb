"""Reports of runs and experiments."""

import os
from pathlib import Path


def write_report(folder: str | os.PathLike[str]) -> Path:
    """Write report.html in a run or experiment folder, and its parts under report/."""
    from evoae_rs.report.page import write_page

    return write_page(Path(folder))
