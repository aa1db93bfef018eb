"""A cache of the objects of one kind, filled by the watch, the periodic listing and our own writes."""

import operator
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Container, Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

from evalfleet.control.cluster.api import Body

_REMEMBERED_DELETIONS = 10_000

Item = TypeVar("Item")


@dataclass(frozen=True, slots=True)
class _Entry(Generic[Item]):
    item: Item
    group: Hashable
    namespace: str
    version: int


@dataclass(eq=False)
class Cache(Generic[Item]):
    """The three sources race, so an older version never replaces a newer one or undoes a deletion."""

    # Turns a body into the item to cache, or None to ignore the object.
    read: Callable[[Body], Item | None]
    group_of: Callable[[Item], Hashable]
    on_change: Callable[[Item], None]
    # An update for which this holds must keep its group. It is stored without calling any callback.
    are_alike: Callable[[Item, Item], bool] = operator.eq
    # Called with the old and the new item after each change.
    on_update: Callable[[Item, Item], None] = lambda *_: None

    def __post_init__(self) -> None:
        self._entries: dict[str, _Entry[Item]] = {}
        self._groups: defaultdict[Hashable, dict[str, Item]] = defaultdict(dict)
        self._deleted: OrderedDict[str, None] = OrderedDict()

    def by_uid(self, uid: str) -> Item | None:
        entry = self._entries.get(uid)
        return entry.item if entry else None

    def group(self, group: Hashable) -> list[Item]:
        return list(self._groups[group].values()) if group in self._groups else []

    def all(self) -> list[Item]:
        return [entry.item for entry in self._entries.values()]

    def put(self, body: Body) -> None:
        uid, version = body["metadata"]["uid"], int(body["metadata"]["resourceVersion"])
        known = self._entries.get(uid)
        if uid in self._deleted or (known and known.version >= version):
            return
        item = self.read(body)
        if known and item is not None and self.are_alike(known.item, item):
            # A run's heartbeat needs no reconciliation, nor do most changes of a Job or a pod.
            self._entries[uid] = _Entry(item, known.group, known.namespace, version)
            self._groups[known.group][uid] = item
            return
        self._drop(uid)
        if item is not None:
            namespace = body["metadata"].get("namespace", "")
            entry = self._entries[uid] = _Entry(item, self.group_of(item), namespace, version)
            self._groups[entry.group][uid] = item
            if known:
                self.on_update(known.item, item)
            self.on_change(item)

    def remove(self, uid: str) -> None:
        self._deleted[uid] = None
        if len(self._deleted) > _REMEMBERED_DELETIONS:
            self._deleted.popitem(last=False)
        self._drop(uid)

    def keep_only(self, listed: Container[str], as_of: str, namespace: str | None = None) -> None:
        """Removes the objects that were deleted while the watch was down, for which no event comes."""
        for uid, entry in list(self._entries.items()):
            if uid not in listed and entry.version <= int(as_of) and namespace in (None, entry.namespace):
                self.remove(uid)

    def _drop(self, uid: str) -> None:
        if entry := self._entries.pop(uid, None):
            del self._groups[entry.group][uid]
            if not self._groups[entry.group]:
                del self._groups[entry.group]
            self.on_change(entry.item)
