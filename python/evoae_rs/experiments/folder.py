"""The experiment folder: a run folder per run, and tidy tables of them all."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from evoae_rs.errors import InputError, reading
from evoae_rs.experiments.design import Design, Run
from evoae_rs.storage.checkpoint import Checkpoint
from evoae_rs.storage.files import contents, write_bytes
from evoae_rs.storage.frames import read_frame, write_frame
from evoae_rs.storage.records import HISTORY_COLUMNS, SUMMARY_COLUMNS
from evoae_rs.storage.run_folder import CHECKPOINT, FILES, HISTORY, SUMMARY
from evoae_rs.storage.versions import FORMAT_VERSION, check_version, upgrade_manifest
from evoae_rs.training.plan import make_plan
from evoae_rs.training.trainer import Trainer

MANIFEST, ERROR = "experiment.json", "error.txt"


@dataclass(frozen=True)
class ExperimentFolder:
    """The files of one experiment."""

    path: Path

    def manifest(self) -> dict[str, Any]:
        """Read the title and the digests."""
        file = self.path / MANIFEST
        with reading(file, OSError, ValueError, LookupError, TypeError):
            found = json.loads(file.read_bytes())
            check_version(found["format_version"], file)
            return {**found, **{key: str(found[key]) for key in ("title", "fingerprint")}}

    def check_fits(self, design: Design) -> None:
        """Refuse a folder that holds anything but this experiment."""
        if (self.path / MANIFEST).exists():
            manifest = self.manifest()
            if manifest["fingerprint"] != design.fingerprint:
                raise InputError(
                    f"{self.path} was made from another spec or other data; choose another --out"
                )
            manifest = upgrade_manifest(
                manifest,
                design.starts,
                lambda: all(self._began_as(run, design) for run in design.runs),
            )
            if manifest.get("starts") != design.starts:
                raise InputError(
                    f"{self.path} was made from another starting model than the one that `from` "
                    "now names; choose another --out"
                )
        elif contents(self.path):
            raise InputError(
                f"{self.path} is not empty and is not an experiment folder; choose another --out"
            )

    def _began_as(self, run: Run, design: Design) -> bool:
        """Whether a run's first validation loss, if it has one, is that of its starting model."""
        (dataset, start), file = design.inputs[run.source], self.path / run.name / CHECKPOINT
        if start is None or not file.exists():
            return True
        trainer = Trainer(make_plan(run.settings, dataset, start), start)
        loss = trainer.advance(0, 0)["validation_loss"] or 0
        first = json.loads(Checkpoint.load(file).progress)["history"][:1]
        return all(math.isclose(row["validation_loss"] or 0, loss, rel_tol=1e-4) for row in first)

    def claim(self, design: Design, title: str) -> None:
        """Mark the folder as this experiment's."""
        self.check_fits(design)
        facts = {
            "format_version": FORMAT_VERSION,
            "title": title,
            "fingerprint": design.fingerprint,
            "starts": design.starts,
        }
        write_bytes(self.path / MANIFEST, json.dumps(facts, indent=1).encode())

    def finished(self, run: Run) -> bool:
        """Whether a run has reached its end."""
        summary = self.path / run.name / SUMMARY
        return summary.exists() and read_frame(summary)["stop_reason"][0] != "interrupted"

    def checkpoint(self, run: Run) -> bytes | None:
        """Return an unfinished run's checkpoint."""
        file = self.path / run.name / CHECKPOINT
        return file.read_bytes() if file.exists() else None

    def store(self, run: Run, files: dict[str, bytes]) -> None:
        """Write what a worker returned, the summary last."""
        for name in (*FILES, ERROR):
            if name in files:
                write_bytes(self.path / run.name / name, files[name])
        if ERROR not in files:
            (self.path / run.name / ERROR).unlink(missing_ok=True)

    def collect(self, design: Design) -> pl.DataFrame:
        """Write the tables of every run that has finished or failed, and return the summary."""
        order = {
            group: place
            for place, group in enumerate(dict.fromkeys(run.group for run in design.runs))
        }
        keys, summaries, histories = (
            [],
            [pl.DataFrame(schema=SUMMARY_COLUMNS)],
            [pl.DataFrame(schema=HISTORY_COLUMNS)],
        )
        for run in sorted(design.runs, key=lambda run: order[run.group]):
            folder, error = self.path / run.name, None
            if self.finished(run):
                summaries.append(read_frame(folder / SUMMARY).with_columns(run=pl.lit(run.name)))
                histories.append(read_frame(folder / HISTORY).with_columns(run=pl.lit(run.name)))
            elif (folder / ERROR).exists():
                error = (folder / ERROR).read_text(encoding="utf-8")
            else:
                continue
            keys.append(
                {
                    "run": run.name,
                    "group": run.group,
                    "method": run.settings.method,
                    "seed": run.settings.random_state,
                    **run.varying,
                    "error": error,
                }
            )
        if not keys:
            return pl.DataFrame()
        index = pl.DataFrame(keys, infer_schema_length=None, schema_overrides={"error": pl.String})
        # A setting that shares its name with a result, such as `seconds`, gets a prefix.
        index = index.rename(
            {name: f"set_{name}" for name in design.runs[0].varying if name in SUMMARY_COLUMNS}
        )
        found = [
            pl.concat([pl.DataFrame(schema={"run": str}), *frames], how="diagonal")
            for frames in (summaries, histories)
        ]
        summary = index.join(found[0].drop("method", "seed"), "run", "left", maintain_order="left")
        write_frame(
            self.path / HISTORY, index.drop("error").join(found[1], "run", maintain_order="right")
        )
        write_frame(self.path / SUMMARY, summary)
        return summary
