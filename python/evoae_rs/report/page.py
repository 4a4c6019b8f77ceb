"""What a report holds, and the files that it is written as."""

from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import matplotlib as mpl
import numpy as np
from jinja2 import Environment
from matplotlib.figure import Figure

from evoae_rs.data.dataset import Dataset
from evoae_rs.data.sources import load_with_test
from evoae_rs.data.splits import Splits, make_splits
from evoae_rs.errors import InputError, listing
from evoae_rs.experiments.folder import MANIFEST, ExperimentFolder
from evoae_rs.experiments.spec import shown
from evoae_rs.model import Model, identity
from evoae_rs.report import figures
from evoae_rs.report.anomalies import Scored
from evoae_rs.report.tables import TextTable, cost_table, error_table, rank_table, title_of
from evoae_rs.settings import Given
from evoae_rs.storage.frames import read_frame
from evoae_rs.storage.model_file import load_model
from evoae_rs.storage.report_files import write_report_files
from evoae_rs.storage.run_folder import HISTORY, SUMMARY, RunFolder
from evoae_rs.system.cores import default_threads
from evoae_rs.training.plan import data_settings

_POINTS, _IMAGES = 2000, 12


@dataclass(frozen=True)
class Picture:
    """A rendered figure."""

    name: str
    caption: str
    content: bytes

    @property
    def base64(self) -> str:
        """The PNG as text."""
        return b64encode(self.content).decode()


Part = str | Picture | TextTable


def _picture(name: str, caption: str, figure: Figure) -> Picture:
    return Picture(name, caption, figures.png(figure))


def write_page(folder: Path) -> Path:
    """Write a folder's report, and return the page's path."""
    if not (folder / SUMMARY).is_file():
        raise InputError(
            f"{folder} has no {SUMMARY}: it is not a run or an experiment, or has no results yet"
        )
    is_experiment = (folder / MANIFEST).exists()
    title = (
        ExperimentFolder(folder).manifest()["title"]
        if is_experiment
        else f"Run {folder.resolve().name}"
    )
    with mpl.rc_context(figures.STYLE):
        parts = list(_experiment(folder) if is_experiment else _run(folder))
    contents = {}
    for part in parts:
        if isinstance(part, Picture):
            contents[f"{part.name}.png"] = part.content
        elif isinstance(part, TextTable):
            contents[f"{part.name}.md"] = part.markdown().encode()
            contents[f"{part.name}.tex"] = part.latex().encode()
    template = Environment(autoescape=True, trim_blocks=True).from_string(
        (files(__package__) / "page.html").read_text("utf-8")
    )
    return write_report_files(folder, template.render(title=title, parts=parts).encode(), contents)


def _experiment(folder: Path) -> Iterator[Part]:
    summary, history = read_frame(folder / SUMMARY), read_frame(folder / HISTORY)
    failed = summary.drop_nulls("error")
    yield f"{len(summary) - len(failed)} runs finished and {len(failed)} failed."
    if len(failed):
        yield TextTable(
            "failures",
            "Failed runs.",
            ["run", "error"],
            [list(row) for row in failed.select("run", "error").iter_rows()],
        )
    if len(failed) == len(summary):
        return
    yield error_table(summary)
    if summary["genes"].drop_nulls().n_unique() > 2:
        yield _picture(
            "genes",
            "Error against the size of the network: the median over seeds.",
            figures.against_size(summary, "genes"),
        )
    if "weight_levels" in summary.schema and "bytes" in summary.schema:
        caption = "Error against the network's size in bytes: the median over seeds."
        yield _picture("bytes", caption, figures.against_size(summary, "bytes"))
    for cost in ("seconds", "evaluations", "flops"):
        caption = (
            f"Error against {title_of(cost)}. Lines are medians, and bands the range over seeds."
        )
        yield _picture(cost, caption, figures.bands(history, summary, cost))
    yield cost_table(summary)
    if summary["group"].n_unique() > 1:
        yield rank_table(summary)


def _run(folder: Path) -> Iterator[Part]:
    summary, history, model = (
        read_frame(folder / SUMMARY),
        read_frame(folder / HISTORY),
        load_model(folder),
    )
    rows = [
        [title_of(name), shown(value)]
        for name, value in summary.row(0, named=True).items()
        if value is not None
    ]
    yield TextTable("summary", "The kept model, and what it cost.", ["figure", "value"], rows)
    yield _picture("curves", "Training and validation loss.", figures.curves(history, summary))
    if history["diversity"].count():
        yield _picture("diversity", "The population's diversity.", figures.diversity(history))
    if not model.is_classifier:
        caption = "The scores of held-out rows, and the threshold that they give."
        yield _picture("scores", caption, figures.histogram(model.calibration, model.threshold()))
        try:
            dataset, splits = _read_again(folder, model, summary["data_hash"][0])
            yield from _anomalies(model, dataset)
            yield from _samples(model, splits)
        except InputError as fault:
            yield f"Rows, codes and reconstructions are not shown: {fault}."
    columns = model.schema.columns
    if columns.named:
        roles = [[role, listing(names, 200), reason] for role, reason, names in columns.grouped()]
        yield TextTable("columns", "Columns.", ["role", "names", "reason"], roles[:200])
    yield TextTable(
        "settings",
        "Settings.",
        ["setting", "value"],
        [[key, shown(value)] for key, value in model.settings.items()],
    )


def _read_again(folder: Path, model: Model, data_hash: str) -> tuple[Dataset, Splits]:
    """Read the run's data, of which a run folder keeps no copy."""
    settings = Given(**RunFolder(folder).read_config())
    if settings.data is None:
        raise InputError("the run was fitted from Python, and names no data")
    dataset = load_with_test(settings.data, settings.test, settings, model.schema.columns)
    splits = make_splits(dataset, data_settings(settings), model.schema)
    if splits.data_hash != data_hash:
        raise InputError("the data has changed since the run")
    return dataset, splits


def _anomalies(model: Model, dataset: Dataset) -> Iterator[Part]:
    scored = Scored.of(model, dataset, default_threads())
    caption = "The score of each of the data's rows, those trained on included."
    if model.distance and model.distance.jumps:
        caption += (
            f" Watched for jumps only: {listing(model.distance.jumps.columns(model.schema))}."
        )
    figure = figures.scores_in_time(*scored.axis(), scored.scores, model.threshold())
    yield _picture("scores-in-time", caption, figure)
    yield scored.worst_rows()


def _samples(model: Model, splits: Splits) -> Iterator[Part]:
    """Draw held-out rows."""
    rows, scaling, threads = (
        (splits.test or splits.validation)[0][:_POINTS],
        identity(model.widths[0]),
        default_threads(),
    )
    shape = np.empty(model.schema.image_shape or (), bool).squeeze().shape
    if len(shape) == 2 or shape[2:] == (3,):
        scaler, rebuilt = (
            model.schema.scaler,
            model.network.run(rows[:_IMAGES], scaling, (0, len(model.parameters)), False, threads),
        )
        images = (
            (values * scaler.scale + scaler.offset).reshape(-1, *shape)
            for values in (rows[:_IMAGES], rebuilt)
        )
        yield _picture(
            "reconstructions",
            "Held-out images, each above its reconstruction.",
            figures.reconstructions(*images),
        )
    codes, labels = (
        model.network.run(rows, scaling, (0, model.code_depth), False, threads),
        splits.test_labels,
    )
    yield _picture(
        "codes",
        "The codes of held-out rows, in two dimensions.",
        figures.code_plane(codes, None if labels is None else labels[:_POINTS]),
    )
