"""Finds the answers that a model has already given, under any name."""

from collections import defaultdict
from collections.abc import Container, Iterator
from functools import cached_property
from typing import NamedTuple

from evalfleet_store import answers
from evalfleet_store.experiment import PREDICTIONS, Pair, predictions_folder
from evalfleet_store.requests import Answer
from evalfleet_store.results import discard_result
from evalfleet_store.station import ResultStation
from evalfleet_store.storage import Storage


class _Segment(NamedTuple):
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
        self._segments: dict[_Segment, dict[str, Answer]] = {}
        # The locations of the damaged lines found so far.
        self.damaged: dict[str, None] = {}

    @cached_property
    def segment_of(self) -> dict[str, _Segment]:
        """Holds only locations, since the answers of all datasets together may not fit in memory."""
        found: dict[str, _Segment] = {}
        for segment, answer in self._read():
            found.setdefault(answer.key, segment)
        return found

    def answer(self, key: str) -> Answer | None:
        """Reads the answer's whole segment, since its neighbours are usually wanted next."""
        segment = self.segment_of.get(key)
        if segment and segment not in self._segments:
            self._segments[segment] = answers.first_answers(segment.storage, [segment.path])
        return segment and self._segments[segment].get(key)

    def _read(self) -> Iterator[tuple[_Segment, Answer]]:
        paths = answers.segments(self.storage, PREDICTIONS, self.identity)
        allowed = (path for path in paths if self._aliases is None or path.split("/")[1] in self._aliases)
        segments = [_Segment(self.storage, path) for path in allowed]
        if self._station:
            segments += [
                _Segment(self._station.storage, path) for path in self._station.segments(self.identity)
            ]
        for segment in segments:
            for answer in answers.read_answers(segment.storage, [segment.path], self.damaged.setdefault):
                yield segment, answer


class Lookup:
    """Which of one pair's keys must be asked."""

    def __init__(self, known: KnownAnswers, pair: Pair) -> None:
        self._known = known
        self._pair = pair
        self._folder = predictions_folder(pair)
        self._own = answers.segments(known.storage, self._folder)
        self._settled = {answer.key for answer in answers.read_answers(known.storage, self._own)}
        self._borrowed: defaultdict[_Segment, set[str]] = defaultdict(set)

    def answer(self, key: str) -> Answer | None:
        """The answer for a program to continue from. The pair's own answers win, since grading uses them."""
        return self._own_answers.get(key) or self._known.answer(key)

    @cached_property
    def _own_answers(self) -> dict[str, Answer]:
        return answers.first_answers(self._known.storage, self._own)

    def is_new(self, key: str) -> bool:
        """True just once for a key, so that rows with the same request share its answer."""
        if key in self._settled:
            return False
        self._settled.add(key)
        if segment := self._known.segment_of.get(key):
            self._borrowed[segment].add(key)
        return segment is None

    @property
    def borrows(self) -> bool:
        return bool(self._borrowed)

    @property
    def from_station(self) -> int:
        return sum(
            len(keys)
            for segment, keys in self._borrowed.items()
            if segment.storage is not self._known.storage
        )

    def copy_borrowed(self) -> None:
        """Copies answers found elsewhere to the pair's own folder, the only one that later stages read."""
        storage, identity = self._known.storage, self._known.identity
        if self.borrows:
            discard_result(storage, self._pair)
        with (
            answers.SegmentWriter(storage, self._folder, identity) as own,
            answers.SegmentWriter(storage, self._folder, identity, from_station=True) as foreign,
        ):
            for segment, keys in self._borrowed.items():
                is_own = segment.storage is storage and not answers.is_from_station(segment.path)
                writer = own if is_own else foreign
                writer.write(answers.first_answers(segment.storage, [segment.path], keys).values())
