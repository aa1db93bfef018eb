"""Finding the answers that a model has already given, under whatever name."""

from collections import ChainMap, defaultdict
from collections.abc import Container, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from evalfleet_store import answers
from evalfleet_store.experiment import PREDICTIONS, Pair, predictions_folder
from evalfleet_store.requests import Answer, Generated
from evalfleet_store.results import discard_result
from evalfleet_store.station import ResultStation
from evalfleet_store.storage import Storage


class _Segment(NamedTuple):
    storage: Storage
    path: str


class KnownAnswers:
    """The answers of one model identity, anywhere in an experiment, or else at a station."""

    def __init__(
        self, storage: Storage, identity: str, station: ResultStation | None, lenders: Container[str] | None
    ) -> None:
        """`lenders` are the model names whose answers count. None is all."""
        self._lenders = lenders
        self.storage = storage
        self.identity = identity
        self._station = station
        # The places of the damaged lines that were met.
        self.damaged: dict[str, None] = {}

    @cached_property
    def segment_of(self) -> dict[str, _Segment]:
        """Only where each answer is: the texts of all datasets together may not fit in memory."""
        found: dict[str, _Segment] = {}
        for segment, answer in self._read():
            found.setdefault(answer.key, segment)
        return found

    def replies_for(self, pair: Pair) -> Mapping[str, Generated]:
        """For a judge, whose replies are looked into. A pair is graded by its own, so they come first."""
        own: dict[str, Generated] = {}
        paths = answers.segments(self.storage, predictions_folder(pair), self.identity)
        for answer in answers.read_answers(self.storage, paths):
            if isinstance(answer, Generated):
                own.setdefault(answer.key, answer)
        return ChainMap(own, self._generated)

    @cached_property
    def _generated(self) -> dict[str, Generated]:
        """The same reading gives `segment_of`."""
        found: dict[str, Generated] = {}
        segment_of: dict[str, _Segment] = {}
        for segment, answer in self._read():
            segment_of.setdefault(answer.key, segment)
            if isinstance(answer, Generated):
                found.setdefault(answer.key, answer)
        self.segment_of = segment_of
        return found

    def _read(self) -> Iterator[tuple[_Segment, Answer]]:
        paths = answers.segments(self.storage, PREDICTIONS, self.identity)
        lent = (path for path in paths if self._lenders is None or path.split("/")[1] in self._lenders)
        segments = [_Segment(self.storage, path) for path in lent]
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
        own = answers.read_answers(known.storage, answers.segments(known.storage, self._folder))
        self._settled = {answer.key for answer in own}
        self._borrowed: defaultdict[_Segment, set[str]] = defaultdict(set)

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
        """Puts what was found elsewhere in the pair's own folder, the only one that later stages read."""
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
