"""Which subsets a dataset has, and whether the rows that are scored are all of it."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence, Set
from contextlib import suppress
from pathlib import Path

from evalfleet_api.datasets import MAX_SUBSETS
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.text import count, listing, quote
from evalfleet_task.datasets.definition import Definition
from evalfleet_task.datasets.files.locations import Place, place_of
from evalfleet_task.datasets.formats.readers import count_rows
from evalfleet_task.datasets.formats.sources import Source

# The files of each subset, or under None those of a dataset that is not kept by subset.
Parts = dict[str | None, list[Source]]
_WHOLE: Sequence[str | None] = (None,)


def parts_of(definition: Definition, place: Place) -> Parts:
    dataset = definition.dataset
    split, named = dataset.scored_split, dataset.subsets
    there = place.subsets(split)
    if dataset.subset_from is not None:
        return {None: [source for subset in there or _WHOLE for source in place.sources(subset, split)]}
    if not there and named and len(named) > 1 and (dataset.path or not place.has_splits):
        remedy = (
            "name a folder of <subset>/<split> files, or a file and one subset, or a column in subsetFrom"
        )
        raise InvalidInputError(
            f"subsets: {len(named)} are wanted, and the rows are not kept by subset; {remedy}"
        )
    if named and definition.takes_any_subsets and dataset.path:
        named = [name for name in named if name in there] or named
    if len(named or there) > MAX_SUBSETS:
        raise InvalidInputError(f"subsets: there are more than {MAX_SUBSETS}; name those to score")
    return {subset: place.sources(subset, split) for subset in named or there or _WHOLE}


def require_subsets(definition: Definition, found: Collection[str | None]) -> None:
    missing = _missing_subsets(definition, found)
    if missing and not (definition.takes_any_subsets and found):
        raise InvalidInputError(f"subsets: no row is of the subset {quote(missing[0])}; correct its name")
    if len(found) > MAX_SUBSETS:
        raise InvalidInputError(
            f"subsetFrom: there are more than {MAX_SUBSETS} subsets; name a coarser column"
        )


def require_whole_benchmark(
    definition: Definition, place: Place, rows: int, found: Collection[str | None]
) -> None:
    """A score under a benchmark's name will be compared with published ones."""
    dataset, published = definition.dataset, definition.published
    if published is None or published.is_renamed or not _is_copy(definition, place):
        return
    field = "path" if dataset.path else "configMap" if dataset.config_map else "hub"
    rename = f"give it a name of its own, such as name: my-{dataset.benchmark}"
    if published.rows and rows > published.rows:
        problem = f"this copy has {rows:,} rows to score, and {dataset.benchmark} has only {published.rows:,}"
        raise InvalidInputError(f"{field}: {problem}; name the right split's file, or {rename}")
    if _picks_subsets(definition) or dataset.limit is not None:
        return
    if missing := _missing_subsets(definition, found):
        held = f"only {len(found)} of the {len(found) + len(missing)} subsets of {dataset.benchmark}"
        remedy = f"add {listing(missing)}, or list those to score in subsets, or {rename}"
        raise InvalidInputError(f"{field}: this copy has {held}; {remedy}")
    if published.rows and rows < published.rows:
        held = f"only {rows:,} of the {published.rows:,} rows of {dataset.benchmark}"
        remedy = f"copy it whole, or say that a part is meant with limit: {rows}, or {rename}"
        raise InvalidInputError(f"{field}: this copy has {held}; {remedy}")


def notes_on_subsets(
    definition: Definition, found: Collection[str | None], others: Counter[str]
) -> Iterator[str]:
    """Where a local copy that may be a part has other subsets than its benchmark."""
    if missing := _missing_subsets(definition, found):
        yield f"this copy holds only {len(found)} of the benchmark's {len(found) + len(missing)} subsets"
    if others and definition.takes_any_subsets:
        rows = count(others.total(), "row")
        yield f"the score leaves out {rows} of subsets that the benchmark lacks: {listing(others)}"


def count_whole(
    definition: Definition, place: Place, parts: Parts, root: Path, names: Set[str]
) -> int | None:
    """None where nothing can have been left out."""
    dataset, published = definition.dataset, definition.published
    picks_subsets = _picks_subsets(definition)
    picks_rows = picks_subsets or dataset.limit is not None
    if published and published.rows and (picks_rows or _is_copy(definition, place)):
        return published.rows
    if not picks_rows:
        return None

    def counted(parts: Parts) -> int:
        return sum(count_rows(source, names) for sources in parts.values() for source in sources)

    # On the Hub, other configs would have to be downloaded, and often overlap with the chosen ones.
    if picks_subsets and dataset.subset_from is None and place.revision is None:
        everything = dataset.model_copy(update={"subsets": None})
        with suppress(InvalidInputError):
            return counted(parts_of(Definition(everything), place_of(everything, root)))
    return counted(parts)


def _is_copy(definition: Definition, place: Place) -> bool:
    """The benchmark's own repository is the benchmark, even after its authors have removed a row."""
    hub, published = definition.dataset.hub, definition.published
    return not (place.revision and hub and published and hub.id == published.hub_id)


def _picks_subsets(definition: Definition) -> bool:
    return definition.dataset.subsets is not None and not definition.takes_any_subsets


def _missing_subsets(definition: Definition, found: Collection[str | None]) -> list[str]:
    return [name for name in definition.dataset.subsets or () if name not in found]
