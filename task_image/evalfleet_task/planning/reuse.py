"""Finds the answers that a model has already given, under any name."""

from collections.abc import Container, Iterator
from functools import cached_property
from typing import NamedTuple

from evalfleet_store import answers
from evalfleet_store.experiment import PREDICTIONS
from evalfleet_store.requests import Answer
from evalfleet_store.station import ResultStation
from evalfleet_store.storage import Storage


class Segment(NamedTuple):
    storage: Storage
    path: str


class KnownAnswers:
    """The answers of one model identity, anywhere in an experiment, or else at a station."""

    def __init__(
        self, storage: Storage, identity: str, station: ResultStation | None, aliases: Container[str] | None
    ) -> None:
        """`aliases` are the model names whose answers may be reused. None means all."""
        self._aliases = aliases
        self.storage = storage
        self.identity = identity
        self._station = station
        self._segments: dict[Segment, dict[str, Answer]] = {}
        # The locations of the damaged lines found so far.
        self.damaged: dict[str, None] = {}

    @cached_property
    def segment_of(self) -> dict[str, Segment]:
        """Holds only locations, since the answers of all datasets together may not fit in memory."""
        found: dict[str, Segment] = {}
        for segment, answer in self._read():
            found.setdefault(answer.key, segment)
        return found

    def answer(self, key: str) -> Answer | None:
        """Reads the answer's whole segment, since its neighbours are usually wanted next."""
        segment = self.segment_of.get(key)
        if segment and segment not in self._segments:
            self._segments[segment] = answers.first_answers(segment.storage, [segment.path])
        return segment and self._segments[segment].get(key)

    def _read(self) -> Iterator[tuple[Segment, Answer]]:
        paths = answers.segments(self.storage, PREDICTIONS, self.identity)
        allowed = (path for path in paths if self._aliases is None or path.split("/")[1] in self._aliases)
        segments = [Segment(self.storage, path) for path in allowed]
        if self._station:
            segments += [
                Segment(self._station.storage, path) for path in self._station.segments(self.identity)
            ]
        for segment in segments:
            for answer in answers.read_answers(segment.storage, [segment.path], self.damaged.setdefault):
                yield segment, answer
