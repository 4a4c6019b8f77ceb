"""The checkpoint file: a model file's contents, and the state of the run that is making it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from evoae_rs.arrays import Doubles, Floats
from evoae_rs.model import Model
from evoae_rs.storage.files import damage_in, read_tensors, write_tensors
from evoae_rs.storage.model_file import pack, unpack

_COUNTERS = {"generation": int, "evaluations": int, "seconds": float, "flops": float}


@dataclass
class Checkpoint:
    """All that a run needs in order to go on, apart from its data."""

    model: Model
    data_hash: str
    #: The stage of pretraining, or the number of such stages once they are done.
    stage: int
    #: The counters of the stages before it.
    spent: dict[str, Any]
    #: The stage's counters and history, as the core's JSON.
    progress: str
    #: Its best genome, then its method's vectors, in the core's layout.
    vectors: list[Floats]
    losses: Doubles

    def save(self, path: Path) -> None:
        """Write the file."""
        tensors, facts = pack(self.model)
        tensors |= {f"state.{index}": vector for index, vector in enumerate(self.vectors)} | {
            "state.losses": self.losses
        }
        state = {
            "data_hash": self.data_hash,
            "stage": self.stage,
            "spent": self.spent,
            "progress": self.progress,
            "vectors": len(self.vectors),
        }
        write_tensors(path, "checkpoint", tensors, facts | state)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        """Read the file."""
        with damage_in(path):
            tensors, facts = read_tensors(path, "checkpoint")
            spent = {name: kind(facts["spent"][name]) for name, kind in _COUNTERS.items()}
            if not all(0 <= spent[name] < 2**62 for name in ("generation", "evaluations")):
                raise ValueError("its counters are out of range")
            return cls(
                unpack(tensors, facts),
                str(facts["data_hash"]),
                int(facts["stage"]),
                spent,
                str(facts["progress"]),
                [
                    np.asarray(tensors[f"state.{index}"], np.float32).ravel()
                    for index in range(facts["vectors"])
                ],
                np.asarray(tensors["state.losses"], np.float64).ravel(),
            )
