"""A trained autoencoder's score and threshold, from rows that it was not trained on."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event

import numpy as np

from evoae_rs.arrays import Array, Doubles, Floats
from evoae_rs.data.rows import Split
from evoae_rs.detection.distance import Distance
from evoae_rs.detection.outliers import without_outliers
from evoae_rs.detection.sample import Sample
from evoae_rs.detection.scores import watched_scores
from evoae_rs.detection.threshold import series_margin
from evoae_rs.model import Model
from evoae_rs.settings.resolved import Budget
from evoae_rs.system.cores import one_blas_thread
from evoae_rs.training.plan import Plan
from evoae_rs.training.shape import REAL_SHARE
from evoae_rs.training.stage import Stage

#: A mask of a sample's rows to train on, and the places of those to score.
Fold = tuple[Array, Array]
#: For each task, the fewest held-out scores. Networks trained on other folds make up the number.
_WANTED = {"codes": 20, "anomaly": 1200}
_FOLDS = 4
#: The most multiply-adds that a fold's forward passes take, with what a generation costs besides.
_FOLD_WORK, _OVERHEAD = 5 * 10**10, 10**6
#: A fold has no validation rows, so this many of its training rows choose its network.
_CHECKED_ROWS = 64
#: With fewer genes, folds are trained side by side, since threads gain little within one.
_SMALL_NETWORK = 200_000


def calibrated(model: Model, plan: Plan, generations: int, threads: int) -> Model:
    """Return a model with its score and its threshold.

    Folds are trained for as many `generations`. With none, the threshold may rest on too few rows.
    """
    sample = plan.sample
    assert sample
    model = _with_distance(model, sample, slice(sample.trained), sample.extremes, threads)
    found = [watched_scores(model, sample.watched[sample.fresh], threads)]
    # If most validation rows are duplicates, folds make up for those too.
    held_out = min((len(sample.rows) - sample.trained) // 2, _WANTED["anomaly"])
    lacking = max(_WANTED[plan.settings.data.task], held_out) - len(found[0])
    if folds := list(_folds(sample, model.schema.window, lacking)) if generations else []:
        found += _out_of_fold(model, plan, folds, generations, threads)
    scores: Doubles = np.concatenate(found)
    if not len(scores):
        scores = watched_scores(model, sample.watched, threads)
    margin = series_margin(model.schema.window) if plan.splits.dependent else 1.0
    return model.calibrated(scores, margin)


def _with_distance(
    model: Model, sample: Sample, trained: Array | slice, extremes: Floats | None, threads: int
) -> Model:
    if model.settings["scoring"] == "error":
        return model
    rows = sample.watched[trained]
    distance = Distance.fit(
        model.network,
        model.schema,
        (rows, extremes),
        sample.jumps,
        threads,
        compact=bool(model.weight_levels),
    )
    return model.changed(distance=distance)


def _folds(sample: Sample, window: int, lacking: int) -> Iterator[Fold]:
    """Yield stretches of the training rows, the latest first, until they hold what is lacking."""
    distinct = np.sort(np.unique(sample.groups[: sample.trained], return_index=True)[1])
    for stretch in np.array_split(distinct, _FOLDS)[::-1]:
        if lacking <= 0 or not len(stretch):
            continue
        # Windows that overlap share rows.
        around = slice(max(0, stretch[0] - window + 1), stretch[-1] + window)
        near = stretch if window == 1 else around
        if (trained := ~np.isin(sample.groups, sample.groups[near])).any():
            lacking -= len(stretch)
            yield trained, stretch


def _out_of_fold(
    model: Model, plan: Plan, folds: list[Fold], generations: int, threads: int
) -> list[Doubles]:
    """Return the scores of each fold's rows under a network that was trained on the others."""
    sample, ended = plan.sample, Event()
    workers = min(threads, len(folds)) if plan.shape.genes < _SMALL_NETWORK else 1
    own = threads // workers
    assert sample

    def scores(fold: Fold) -> Doubles:
        for stage in _stages(plan, sample.rows[fold[0]], generations, own):
            while not (stage.status().stop_reason or ended.is_set()):
                stage.advance(0.1, 2**60)
        other = replace(model, parameters=stage.session.best().parameters())
        other = _with_distance(other, sample, fold[0], None, own)
        return watched_scores(other, sample.watched[fold[1]], own)

    # A loss of the user's own is called from the user's thread alone.
    if workers == 1 or callable(plan.settings.network.loss):
        return list(map(scores, folds))
    with one_blas_thread(), ThreadPoolExecutor(workers) as pool:
        try:
            return list(pool.map(scores, folds))
        finally:
            ended.set()


def _stages(plan: Plan, rows: Floats, generations: int, threads: int) -> Iterator[Stage]:
    """Start a run's network anew on other rows, and once that is trained, give it any levels."""
    train: Split = (plan.splits.schema.filled(rows), rows if np.isnan(rows).any() else None)
    if plan.settings.data.task == "anomaly":
        train = without_outliers(plan.splits.schema, train)
    inputs, targets = train
    checked = inputs[:_CHECKED_ROWS], None if targets is None else targets[:_CHECKED_ROWS]
    work = plan.shape.genes * plan.settings.method.batch_rows(len(inputs)) + _OVERHEAD
    generations = max(1, min(generations, _FOLD_WORK // work))
    phases, start = [(plan.settings, 1.0)], None
    if plan.settings.method.weight_levels:
        phases = [(plan.settings.real_valued(), REAL_SHARE), (plan.settings, 1 - REAL_SHARE)]
    for settings, share in phases:
        budget = Budget.of({"generations": generations}).part(share)
        stage = Stage(
            replace(settings, budget=budget), plan.shape, (train, checked), start, threads
        )
        yield stage
        start = stage.session.best()
