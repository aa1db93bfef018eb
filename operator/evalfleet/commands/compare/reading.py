"""Reading two results so that the same code has graded both."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from evalfleet.commands.compare.origins import Origins
from evalfleet.commands.compare.rows import Results, Row, add_line
from evalfleet.commands.compare.sides import WHAT_TO_NAME, Chosen, RowsFile
from evalfleet_api.errors import InvalidInputError, PermanentError
from evalfleet_store.experiment import read_record
from evalfleet_store.results import Result, was_altered
from evalfleet_task.grading.scores import row_metrics

_GRADE_AGAIN = "grade it again with `-m eval`"


def read_both(first: Chosen, second: Chosen, origins: Origins) -> tuple[Results, Results, list[str]]:
    """With notes on the grading. Nothing is written."""
    a, b = _Side(first, origins), _Side(second, origins)
    # Two that one grader made stay as they are, unless both can be brought up to date.
    sides = [side for side in (a, b) if side.totals]
    keep = len({side.stored_grader for side in sides}) < 2 and not all(side.again for side in sides)
    read, notes, graders = [], [], set()
    for letter, side in (("A", a), ("B", b)):
        if side.again and (side.is_altered or not keep):
            results, totals = side.again
            why = "fails its checksum" if side.is_altered else "was graded by other code"
            notes.append(
                f"{letter}'s {results.model}/{results.dataset} {why}, so its answers were graded again."
            )
            graders.add(totals.grader)
        else:
            results = _results(side.chosen, _lines(side.chosen.file), side.totals)
            if side.is_altered:
                raise InvalidInputError(
                    f"{side.chosen.file} or its totals fail their checksum; {_GRADE_AGAIN}"
                )
            graders |= {side.stored_grader} if side.totals else set()
        read.append(results)
    if len(graders) > 1:
        notes.append(
            f"{first.dataset}: A and B were graded by different code, which may account for a difference, "
            "and cannot both be graded here. Grade each with `-m eval` where its answers are."
        )
    return read[0], read[1], notes


class _Side:
    def __init__(self, chosen: Chosen, origins: Origins) -> None:
        self.chosen = chosen
        self.totals = totals = _totals(chosen.file)
        self.stored_grader = totals.grader if totals else None
        self.is_altered = totals is not None and was_altered(chosen.file.folder, chosen.file.stem, totals)
        self.again = _graded_again(chosen, totals, origins, even_if_alike=self.is_altered) if totals else None


def _totals(file: RowsFile) -> Result | None:
    try:
        return read_record(file.folder, f"{file.stem}.json", Result)
    except PermanentError as error:
        raise InvalidInputError(str(error)) from None


def _graded_again(
    chosen: Chosen, totals: Result, origins: Origins, *, even_if_alike: bool
) -> tuple[Results, Result] | None:
    """None where that is needless or cannot be done."""
    found = origins.launch_of(chosen, totals)
    if found is None:
        return None
    launch, pair = found
    # Reading somebody's results must not run the programs that a model wrote.
    runs_programs = launch.plan.spec.dataset(pair.dataset).effective_scorer.type == "Code"
    if runs_programs or (totals.grader == launch.graded(pair).grader and not even_if_alike):
        return None
    if totals.problem is None and launch.unanswered(pair):
        return None
    try:
        with launch.grading(pair, lambda: None) as grading:
            lines, result = [row.document() for row in grading.lines], grading.result()
    except InvalidInputError:
        # Its scorer is not installed here.
        return None
    return _results(chosen, lines, result), result


def _lines(file: RowsFile) -> Iterator[Any]:
    with file.folder.reader(file.name) as lines:
        yield from (json.loads(line) if line.strip() else None for line in lines)


def _results(chosen: Chosen, lines: Iterable[Mapping[str, Any] | None], totals: Result | None) -> Results:
    # Rejected rows score zero only where they do in the summary: within maxRejected.
    rows = _rows(chosen.file, lines, rejected_counts=totals is not None and totals.problem is None)
    scores = [score for score in totals.scores if score.subset is None] if totals else []
    first = rows[0]
    metrics = [score.metric for score in scores] or list(first.scores[0])
    shape = (scores[0].rows, scores[0].repeats) if scores else (len(rows), len(first.scores))
    needed = set(row_metrics(metrics))
    has_all_rows = all((len(rows), len(row.scores)) == shape for row in rows)
    if not (has_all_rows and all(needed <= given.keys() for row in rows for given in row.scores)):
        raise InvalidInputError(f"{chosen.file} lacks some of its rows or scores; {_GRADE_AGAIN}")
    return Results(chosen.model, chosen.dataset, scores[0].version if scores else None, metrics, rows)


def _rows(file: RowsFile, lines: Iterable[Mapping[str, Any] | None], *, rejected_counts: bool) -> list[Row]:
    rows: dict[int, Row] = {}
    good = 0
    try:
        for line in lines:
            if line is not None:
                add_line(rows, line, rejected_counts=rejected_counts)
            good += 1
    except (KeyError, TypeError, ValueError, RecursionError):
        raise InvalidInputError(f"{file}: line {good + 1} is no line of results; {WHAT_TO_NAME}") from None
    if not rows:
        raise InvalidInputError(f"{file} is empty; {WHAT_TO_NAME}")
    return list(rows.values())
