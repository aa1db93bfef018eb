"""Files of questions that lie in a dataset's folder, and that its layout would leave out."""

import posixpath
from collections.abc import Set
from contextlib import closing

from evalfleet_api.datasets import Dataset, FewShot
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.text import listing
from evalfleet_task.datasets.examples.columns import QUESTION_NAMES, USUAL_NAMES
from evalfleet_task.datasets.files.locations import Place
from evalfleet_task.datasets.files.parts import Parts
from evalfleet_task.datasets.formats.readers import read_rows
from evalfleet_task.datasets.formats.sources import GZIP, Source
from evalfleet_task.templating.rows import fold, refusal


def require_no_file_left_out(dataset: Dataset, place: Place, parts: Parts, names: Set[str]) -> None:
    """`names` holds the columns that the templates use."""
    names_its_files = dataset.subsets is not None and dataset.subset_from is None
    # A benchmark's size is checked, and a repository follows the Hub's rules.
    if names_its_files or dataset.benchmark or place.revision or (dataset.hub and dataset.hub.config):
        return
    scored = [source for sources in parts.values() for source in sources]
    few_shot, split = dataset.few_shot or FewShot(), dataset.scored_split
    examples = posixpath.normpath(few_shot.path or ".") + "/"
    for source in scored:
        if len(parts) > 1 and posixpath.normpath(source.name) + "/" == examples:
            problem = "the file of examples would also be scored, as a subset"
            raise refusal(
                source.name, "fewShot.path", f"{problem}; move it, or list those to score in subsets"
            )
    is_named = bool(dataset.split or (dataset.hub and dataset.hub.split))
    used: set[str] | None = None
    for source in place.unused(scored, split, few_shot.split, is_split_named=is_named):
        if (posixpath.normpath(source.name) + "/").startswith(examples):
            continue
        used = used or _columns(scored[0], names) & set(map(fold, names))
        if _may_hold_questions(source, used):
            problem = f"it would be left out, as only {listing(each.name for each in scored)} would be scored"
            remedy = (
                f"give every subset a file <subset>/{split}.<format> or move the stray file away, "
                "or say what to score in subsets, in split or by a file in path"
            )
            raise refusal(source.name, source.field, f"{problem}; {remedy}")


def _may_hold_questions(source: Source, used: Set[str]) -> bool:
    try:
        found = _columns(source, used | USUAL_NAMES)
    except InvalidInputError:
        # A .json file that holds no rows is some program's settings.
        return not source.name.lower().removesuffix(GZIP).endswith(".json")
    return used <= found or not found.isdisjoint(QUESTION_NAMES)


def _columns(source: Source, wanted: Set[str]) -> set[str]:
    with closing(read_rows(source, wanted)) as rows:
        return set(map(fold, next(rows)))
