"""Refusing a folder that holds a file of questions which its layout would leave out."""

import posixpath
from collections.abc import Set
from contextlib import closing

from evalfleet_api.datasets import Dataset, FewShot
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.text import listing
from evalfleet_task.datasets.files.selection import Selection
from evalfleet_task.datasets.formats.column_names import QUESTION_NAMES, USUAL_NAMES
from evalfleet_task.datasets.formats.readers import read_rows
from evalfleet_task.datasets.formats.sources import GZIP, Source
from evalfleet_task.templating.rows import fold, refusal


def require_no_file_left_out(dataset: Dataset, selection: Selection) -> None:
    files, parts, names = selection.files, selection.sources, selection.columns
    names_its_files = dataset.subsets is not None and dataset.subset_from is None
    # A benchmark's size is checked, and a repository follows the Hub's rules.
    if names_its_files or dataset.benchmark or files.revision or (dataset.hub and dataset.hub.config):
        return
    if files.layout is None:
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
    within = {source.name.removeprefix(posixpath.join(files.source.name, "")) for source in scored}
    for name in files.layout.unused(within, split, few_shot.split, is_split_named=is_named):
        (source,) = files.named([name])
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
