"""Writes options.md from the settings' declarations: `python docs/options.py`."""

from pathlib import Path

from evoae_rs.cli.options import flag_of, help_of
from evoae_rs.settings import DECLARED, KEYS
from evoae_rs.settings.declaration import declarations
from evoae_rs.settings.options import Operators, Options, Reading

OPENING = """\
# Options

`evoae-rs train` takes each of these. A TOML file takes the same names with underscores, and so do
the estimators unless another name is shown. An option that would do nothing is refused.
`python docs/options.py` writes this page.
"""


def page():
    operators, reading = declarations(Operators), declarations(Reading)
    sections = {
        "Training": [name for name in DECLARED if name not in {*operators, *reading, "data"}],
        "The genetic algorithm's operators": operators,
        "Reading files": reading,
    }
    lines = [OPENING]
    for title, names in sections.items():
        lines += [f"## {title}", "", "| Option | Meaning |", "|---|---|"]
        for name in names:
            python = f" (`{name}`)" if KEYS[name] != name else ""
            only = "" if name in declarations(Options) else " Not a parameter of the estimators."
            lines.append(f"| `{flag_of(name)}`{python} | {help_of(name)}{only} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), encoding="utf-8")
