"""Where a dataset's rows are: a file or a folder, here or in S3; a repository on the Hub or a ConfigMap."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from posixpath import join
from typing import Protocol

from evalfleet_api.datasets import Dataset
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.storage import is_s3
from evalfleet_api.text import listing
from evalfleet_task.datasets.files import buckets, config_maps
from evalfleet_task.datasets.files.cards import CARD, MAX_CARD_LENGTH, LayoutError, configs_in, default_config
from evalfleet_task.datasets.files.folders import names_in
from evalfleet_task.datasets.files.layouts import Layout
from evalfleet_task.datasets.formats.readers import ENDINGS
from evalfleet_task.datasets.formats.sources import Source
from evalfleet_task.process import extra


class Place(Protocol):
    @property
    def has_splits(self) -> bool:
        """A single file has none."""

    @property
    def revision(self) -> str | None:
        """The commit of a repository on the Hub, which all its files are read at."""

    def subsets(self, split: str) -> list[str]:
        """Those that have the split, in order. Empty if the rows are not kept by subset."""

    def sources(self, subset: str | None, split: str) -> list[Source]:
        """The files, in order. Raises InvalidInputError if there is none."""

    def unused(
        self, scored: Sequence[Source], split: str, shot_split: str | None, *, is_split_named: bool
    ) -> Iterable[Source]:
        """The files of rows that are neither scored nor of another split."""


def place_of(dataset: Dataset, root: Path) -> Place:
    """Raises ConnectionError if the Hub cannot be reached, and InvalidInputError for the rest."""

    def named(name: str, field: str) -> Source:
        return Source(name, root, field, dataset.encoding, dataset.sheet)

    if file := dataset.config_map:
        return _File(
            replace(
                named(f"{file.name}/{file.key}", "configMap"), copy=config_maps.locate(file.name, file.key)
            )
        )
    hub = dataset.hub
    if dataset.path is None and not (hub and hub.id):
        raise InvalidInputError("hub.id is required; name the dataset")
    source = named(dataset.path, "path") if dataset.path else named((hub and hub.id) or "", "hub")
    subsets = (dataset.subsets or []) if dataset.subset_from is None else []
    config = hub.config if hub and not subsets else None
    layout = Layout(
        [],
        ENDINGS,
        dataset.scored_split,
        config,
        by_subset=bool(subsets),
        is_of_hub=hub is not None,
        is_copy=dataset.path is not None,
    )
    if dataset.path or _is_folder(source):
        folder = _at_path(source, layout)
    else:
        folder = _on_hub(source, (hub and hub.revision) or "main", layout, subsets)
    if isinstance(folder, _File):
        return folder
    folder = folder.with_card()
    configs = folder.layout.configs
    # Such configs often overlap, as `all` does with the others, so none is taken unasked.
    if configs and not (subsets or config or default_config(configs)):
        remedy = "name those to score in subsets, or one in hub.config"
        raise source.refusal(f"it has the configs {listing(configs)}; {remedy}")
    return folder


def local_place(source: Source, main_split: str, endings: Sequence[str]) -> Place:
    """A file that is named after a subset alone holds `main_split`."""
    place = _at_path(source, Layout([], endings, main_split))
    return place if isinstance(place, _File) else place.with_card()


@dataclass(frozen=True)
class _File:
    source: Source
    has_splits = False
    revision = None

    def subsets(self, split: str) -> list[str]:
        return []

    def sources(self, subset: str | None, split: str) -> list[Source]:
        return [self.source]

    def unused(
        self, scored: Sequence[Source], split: str, shot_split: str | None, *, is_split_named: bool
    ) -> Iterable[Source]:
        return ()


@dataclass(frozen=True)
class _Folder:
    source: Source
    layout: Layout
    revision: str | None = None
    # On the Hub or in S3: downloads files, and gives the folder that holds them.
    fetch: Callable[[Sequence[str]], Path] | None = None
    # The subsets that will be asked for.
    expected: Sequence[str] = ()
    has_splits = True

    def with_card(self) -> "_Folder":
        if CARD not in self.layout.names:
            return self
        with self._sources([CARD])[0].open() as file:
            card = file.read(MAX_CARD_LENGTH)
        try:
            return replace(self, layout=replace(self.layout, configs=configs_in(card)))
        except LayoutError as error:
            raise self.source.refusal(error) from None

    def subsets(self, split: str) -> list[str]:
        return self.layout.subsets(split)

    def sources(self, subset: str | None, split: str) -> list[Source]:
        try:
            names = self.layout.files(subset, split)
        except LayoutError as error:
            raise self.source.refusal(error) from None
        if self.fetch and self.expected and subset == self.expected[0]:
            # Together they download side by side. A subset that is amiss is refused in its turn.
            with suppress(LayoutError):
                self.fetch([name for each in self.expected for name in self.layout.files(each, split)])
        return self._sources(names)

    def unused(
        self, scored: Sequence[Source], split: str, shot_split: str | None, *, is_split_named: bool
    ) -> Iterable[Source]:
        names = {source.name.removeprefix(join(self.source.name, "")) for source in scored}
        left = self.layout.unused(names, split, shot_split, is_split_named=is_split_named)
        return (self._sources([name])[0] for name in left)

    def _sources(self, names: Sequence[str]) -> list[Source]:
        cache = self.fetch(names) if self.fetch else None
        return [
            replace(self.source, name=join(self.source.name, name), copy=cache / name if cache else None)
            for name in names
        ]


def _at_path(source: Source, layout: Layout) -> _File | _Folder:
    if not is_s3(source.name):
        return (
            _Folder(source, replace(layout, names=names_in(source))) if _is_folder(source) else _File(source)
        )
    copy = buckets.copy_of(source)
    if copy.names:
        return _Folder(source, replace(layout, names=copy.names), fetch=copy.fetch)
    return _File(replace(source, copy=copy.file(source)))


def _is_folder(source: Source) -> bool:
    try:
        return source.path.is_dir()
    except OSError:
        return False  # Reading it as a file says what is wrong.


def _on_hub(source: Source, revision: str, layout: Layout, subsets: Sequence[str]) -> _Folder:
    if find_spec("huggingface_hub") is None:
        remedy = f"run `{extra.how_to_install()}`, or name a local copy in path"
        raise source.refusal(f"there is no such folder, and the Hub's library is not installed; {remedy}")
    from evalfleet_task.datasets.files import hub

    repository = hub.pin(source.name, revision)
    return _Folder(
        source, replace(layout, names=repository.names), repository.commit, repository.fetch, subsets
    )
