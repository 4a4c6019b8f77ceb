"""The rows of a run's history and summary. docs/files.md describes their columns."""

from dataclasses import dataclass
from typing import Self, TypedDict, get_args


class Record(TypedDict):
    """A row of the history."""

    generation: int
    seconds: float
    evaluations: int
    flops: float
    train_loss: float | None
    validation_loss: float | None
    mean_loss: float | None
    diversity: float | None


class Status(Record):
    """The latest record, with the share of the budget that is spent as `progress`."""

    best_loss: float | None
    progress: float
    stop_reason: str | None


class Summary(TypedDict):
    """The one row of the summary."""

    method: str
    seed: int
    genes: int
    generations: int
    evaluations: int
    flops: float
    seconds: float
    stop_reason: str
    train_loss: float | None
    validation_loss: float | None
    test_loss: float | None
    test_mse: float | None
    mean_mse: float | None
    pca_mse: float | None
    bias: float | None
    variance: float | None
    test_accuracy: float | None
    bit_balance: float | None
    distinct_codes: int | None
    train_rows: int
    validation_rows: int
    test_rows: int
    version: str
    data_hash: str
    bytes: int


@dataclass(frozen=True)
class Counters:
    """What some training has cost."""

    generation: int = 0
    evaluations: int = 0
    seconds: float = 0.0
    flops: float = 0.0

    @classmethod
    def of(cls, record: Record) -> Self:
        """Take a record's counters."""
        return cls(
            int(record["generation"]),
            int(record["evaluations"]),
            float(record["seconds"]),
            float(record["flops"]),
        )

    def before(self, record: Record) -> Record:
        """Return a record of later training, with these costs added to its own."""
        return {
            **record,
            "generation": record["generation"] + self.generation,
            "evaluations": record["evaluations"] + self.evaluations,
            "seconds": record["seconds"] + self.seconds,
            "flops": record["flops"] + self.flops,
        }


def _columns(row: type) -> dict[str, type]:
    return {name: (*get_args(kind), kind)[0] for name, kind in row.__annotations__.items()}


HISTORY_COLUMNS, SUMMARY_COLUMNS = _columns(Record), _columns(Summary)
