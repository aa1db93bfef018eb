"""Finding the answers that a model has already given, under whatever name."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

from evalfleet_task.store import answers
from evalfleet_task.store.experiment import PREDICTIONS, Pair, predictions_folder
from evalfleet_task.store.storage import Storage


class KnownAnswers:
    """The answers of one model identity, anywhere in an experiment."""

    def __init__(self, storage: Storage, identity: str) -> None:
        self._storage = storage
        self._identity = identity

    @contextmanager
    def lookup(self, pair: Pair) -> Iterator[Callable[[str], bool]]:
        """Gives a test that is true, once, for each key that must be asked.

        Answers found under another model's or dataset's name are copied to this pair's folder,
        so that every later stage reads just that one.
        """
        folder = predictions_folder(pair)
        own = answers.read_answers(self._storage, answers.segments(self._storage, folder))
        settled = {answer.key for answer in own}
        borrowed: defaultdict[str, set[str]] = defaultdict(set)

        def is_new(key: str) -> bool:
            if key in settled:
                return False
            settled.add(key)
            if segment := self._segment_of.get(key):
                borrowed[segment].add(key)
            return segment is None

        yield is_new
        with answers.SegmentWriter(self._storage, folder, self._identity) as writer:
            for segment, keys in borrowed.items():
                writer.write(answers.first_answers(self._storage, [segment], keys).values())

    @cached_property
    def _segment_of(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for segment in answers.segments(self._storage, PREDICTIONS, self._identity):
            for answer in answers.read_answers(self._storage, [segment]):
                found.setdefault(answer.key, segment)
        return found
