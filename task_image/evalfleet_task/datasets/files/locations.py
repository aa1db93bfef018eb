"""Where a dataset's rows are: a file or a folder, here or in S3; a repository on the Hub or a ConfigMap."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from posixpath import join
from typing import Self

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


@dataclass(frozen=True)
class DatasetFiles:
    """One file, or a folder whose layout gives the files of each subset and split."""

    source: Source
    # None for a single file.
    layout: Layout | None = None
    # The commit of a repository on the Hub, at which all its files are read.
    revision: str | None = None
    # On the Hub or in S3: downloads files, and returns the folder that holds them.
    fetch: Callable[[Sequence[str]], Path] | None = None
    # The subsets that will be asked for.
    expected: Sequence[str] = ()

    @property
    def has_splits(self) -> bool:
        return self.layout is not None

    def pin(self, dataset: Dataset) -> Dataset:
        """The stored manifest then names these very rows, even after the branch has moved on."""
        if dataset.hub is None or self.revision is None:
            return dataset
        return dataset.model_copy(update={"hub": dataset.hub.model_copy(update={"revision": self.revision})})

    def subsets(self, split: str) -> list[str]:
        """The subsets that have the split, in order. Empty if there are no files by subset."""
        return self.layout.subsets(split) if self.layout else []

    def sources(self, subset: str | None, split: str) -> list[Source]:
        """The files, in order. Raises InvalidInputError if there is none."""
        if self.layout is None:
            return [self.source]
        try:
            names = self.layout.files(subset, split)
        except LayoutError as error:
            raise self.source.refusal(error) from None
        if self.fetch and self.expected and subset == self.expected[0]:
            # One call downloads them side by side. A faulty subset is refused when it is asked for.
            with suppress(LayoutError):
                self.fetch([name for each in self.expected for name in self.layout.files(each, split)])
        return self.named(names)

    def named(self, names: Sequence[str]) -> list[Source]:
        cache = self.fetch(names) if self.fetch else None
        return [
            replace(self.source, name=join(self.source.name, name), copy=cache / name if cache else None)
            for name in names
        ]

    def with_card(self) -> Self:
        """With the configs that the folder's README declares."""
        if self.layout is None or CARD not in self.layout.names:
            return self
        with self.named([CARD])[0].open() as file:
            card = file.read(MAX_CARD_LENGTH)
        try:
            return replace(self, layout=replace(self.layout, configs=configs_in(card)))
        except LayoutError as error:
            raise self.source.refusal(error) from None


def find_files(dataset: Dataset, root: Path) -> DatasetFiles:
    """Raises ConnectionError if the Hub cannot be reached, and InvalidInputError for the rest."""

    def named(name: str, field: str) -> Source:
        return Source(name, root, field, dataset.encoding, dataset.sheet)

    if file := dataset.config_map:
        copy = config_maps.locate(file.name, file.key)
        return DatasetFiles(replace(named(f"{file.name}/{file.key}", "configMap"), copy=copy))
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
        files = _at_path(source, layout).with_card()
    else:
        files = _on_hub(source, (hub and hub.revision) or "main", layout, subsets).with_card()
    configs = files.layout and files.layout.configs
    # Configs often overlap, as `all` does with the others, so the manifest must choose.
    if configs and not (subsets or config or default_config(configs)):
        remedy = "name those to score in subsets, or one in hub.config"
        raise source.refusal(f"it has the configs {listing(configs)}; {remedy}")
    return files


def files_at(source: Source, main_split: str, endings: Sequence[str]) -> DatasetFiles:
    """For few-shot examples. A file that is named after a subset alone holds `main_split`."""
    return _at_path(source, Layout([], endings, main_split)).with_card()


def _at_path(source: Source, layout: Layout) -> DatasetFiles:
    if not is_s3(source.name):
        return DatasetFiles(source, replace(layout, names=names_in(source)) if _is_folder(source) else None)
    copy = buckets.copy_of(source)
    if copy.names:
        return DatasetFiles(source, replace(layout, names=copy.names), fetch=copy.fetch)
    return DatasetFiles(replace(source, copy=copy.file(source)))


def _is_folder(source: Source) -> bool:
    try:
        return source.path.is_dir()
    except OSError:
        return False  # Reading it as a file says what is wrong.


def _on_hub(source: Source, revision: str, layout: Layout, subsets: Sequence[str]) -> DatasetFiles:
    if find_spec("huggingface_hub") is None:
        remedy = f"run `{extra.how_to_install()}`, or name a local copy in path"
        raise source.refusal(f"there is no such folder, and the Hub's library is not installed; {remedy}")
    from evalfleet_task.datasets.files import hub

    repository = hub.pin(source.name, revision)
    return DatasetFiles(
        source, replace(layout, names=repository.names), repository.commit, repository.fetch, subsets
    )
