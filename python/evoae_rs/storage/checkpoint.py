"""The checkpoint file: a model file's contents, and the state of the run that is making it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from evoae_rs.arrays import Array
from evoae_rs.model import Model
from evoae_rs.storage.model_file import pack, unpack
from evoae_rs.storage.records import Counters
from evoae_rs.storage.tensors import damage_in, read_tensors, write_tensors

_STATE = "state."


@dataclass
class Checkpoint:
    """All that a run needs in order to go on, apart from its data."""

    model: Model
    data_hash: str
    #: The stage, from 0: any of pretraining, any with real weights, and then the last.
    stage: int
    #: The counters of the stages before it.
    spent: Counters
    #: The stage's counters and history, as the core's JSON.
    progress: str
    #: Its best genome and its method's state, by name.
    state: dict[str, Array]
    #: The file that it was read from, for messages.
    path: Path | None = None

    def save(self, path: Path) -> None:
        """Write the file."""
        tensors, facts = pack(self.model)
        tensors |= {_STATE + name: values for name, values in self.state.items()}
        facts |= {
            "data_hash": self.data_hash,
            "stage": self.stage,
            "spent": asdict(self.spent),
            "progress": json.loads(self.progress),
        }
        write_tensors(path, "checkpoint", tensors, facts)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        """Read the file."""
        with damage_in(path):
            tensors, facts = read_tensors(path, "checkpoint")
            spent = Counters.of(facts["spent"])
            if not all(0 <= count < 2**62 for count in (spent.generation, spent.evaluations)):
                raise ValueError("its counters are out of range")
            state = {
                name.removeprefix(_STATE): values
                for name, values in tensors.items()
                if name.startswith(_STATE)
            }
            return cls(
                unpack(tensors, facts),
                str(facts["data_hash"]),
                int(facts["stage"]),
                spent,
                json.dumps(facts["progress"]),
                state,
                path,
            )
