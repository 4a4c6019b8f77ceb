"""What a column's name says, word by word."""

import re
from typing import NamedTuple

from evoae_rs.data.dataset import Dataset

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")
_INDEX = re.compile(r"index|idx|row|no\.?|nr\.?|#|unnamed: 0(\.\d+)?|__index_level_\d+__", re.I)
_IDS = {"id", "ids", "uuid", "guid", "zip", "zipcode", "postcode"}
_LABELS = {"label", "labels", "target", "class", "outcome", "fraud", "fault", "failure", "attack"}
_LABELS |= {"outlier", "anomaly", "anomalous", "changepoint"}
#: Words that leave a name's sense to the word before them.
_SUFFIXES = {"flag", "type", "code", "cat", "true", "number", "no"}


class Name(NamedTuple):
    """A name, its words in lower case, and whether it comes from a file's header."""

    text: str
    words: list[str]
    in_header: bool
    is_id: bool
    is_label: bool


def read_name(text: str, dataset: Dataset) -> Name:
    """Take apart the name of one of a data set's columns."""
    words = [word.lower() for word in _WORD.findall(text)]
    while len(words) > 1 and words[-1] in _SUFFIXES:
        words.pop()
    is_id = bool((words and {words[0], words[-1]} & _IDS) or _INDEX.fullmatch(text))
    lone_y = words == ["y"] and {"x", "X"}.isdisjoint(dataset.names)
    is_label = lone_y or bool(words and words[-1] in _LABELS)
    return Name(text, words, dataset.named and dataset.lines is not None, is_id, is_label)
