"""A result station: answers that experiments and people share, under the same keys.

    station.json
    answers/<model identity>/<layer>/<segment>.jsonl

Nothing in it is ever changed or removed, so publishers need no lock and no right to each other's files.
To overwrite is to add a higher layer. The highest layer wins, and within one the first answer.
"""

from collections.abc import Container, Mapping
from typing import Literal

from evalfleet_api.schema import Record
from evalfleet_task.requests import Answer
from evalfleet_task.store import answers
from evalfleet_task.store.experiment import encode_document, read_record
from evalfleet_task.store.storage import Storage

_MARKER = "station.json"


class _Marker(Record):
    format_version: Literal[1] = 1


class ResultStation:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage

    def exists(self) -> bool:
        """Raises PermanentError for a station of a newer format."""
        return read_record(self.storage, _MARKER, _Marker) is not None

    def create(self) -> None:
        if not self.exists():
            self.storage.create(_MARKER, encode_document(_Marker().dump()))

    def segments(self, identity: str) -> list[str]:
        """A model's segments, in the order in which they win."""
        return sorted(answers.segments(self.storage, f"answers/{identity}"), key=_layer, reverse=True)

    def publish(self, identity: str, offered: Mapping[str, Answer], *, overwrite: Container[str]) -> int:
        """Only the keys in `overwrite` replace an entry. Returns how many answers were added or replaced."""
        self.create()
        segments = self.segments(identity)
        there = answers.first_answers(self.storage, segments, offered)
        new = [answer for key, answer in offered.items() if key not in there]
        differing = [
            offered[key] for key, answer in there.items() if key in overwrite and offered[key] != answer
        ]
        # New answers go to the bottom, where they lose to one that somebody published in the meantime.
        for layer, entries in ((0, new), (1 + max(map(_layer, segments), default=0), differing)):
            if entries:
                with self.storage.writer(
                    f"answers/{identity}/{layer}/{answers.segment_name(identity)}"
                ) as file:
                    file.writelines(map(answers.encode, entries))
        return len(new) + len(differing)


def _layer(segment: str) -> int:
    folder = segment.split("/")[-2]
    return int(folder) if folder.isdecimal() else 0
