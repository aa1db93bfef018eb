"""Reading two results so that the same code has graded both."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from math import isfinite

from evalfleet.commands.compare.origins import Origins
from evalfleet.commands.compare.rows import Results, Row, add_repeat, not_at_hand
from evalfleet.commands.compare.sides import WHAT_TO_NAME, Chosen, RowsFile
from evalfleet_api.errors import InvalidInputError, PermanentError
from evalfleet_api.metrics import Metric, Scale
from evalfleet_store.experiment import read_record
from evalfleet_store.results import Result, was_altered
from evalfleet_store.rows import ResultRow, parse_row

_GRADE_AGAIN = "grade it again with `-m eval`"


def read_both(first: Chosen, second: Chosen, origins: Origins) -> tuple[Results, Results, list[str]]:
    """Gives A, B, and notes on their grading. Nothing is written."""
    a, b = _Side(first, origins), _Side(second, origins)
    # Results of one grader stay as they are, unless both can be graded again.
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
            results = _results(side.chosen, _lines(side.chosen.file, side.totals), side.totals, origins)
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
    """None if grading again is needless or impossible."""
    found = origins.launch_of(chosen, totals)
    if found is None:
        return None
    launch, pair = found
    # Reading somebody's results must not run the programs that a model wrote.
    dataset = launch.plan.spec.dataset(pair.dataset)
    runs_programs = dataset.effective_scorer.type == "Code" or dataset.lm_eval is not None
    if runs_programs or (totals.grader == launch.graded(pair).grader and not even_if_alike):
        return None
    if totals.problem is None and launch.unanswered(pair):
        return None
    try:
        with launch.grading(pair, lambda: None) as grading:
            lines, result = list(grading.lines), grading.result()
    except InvalidInputError:
        # Its scorer is not installed here.
        return None
    return _results(chosen, lines, result, origins), result


def _lines(file: RowsFile, totals: Result | None) -> Iterator[ResultRow]:
    """Without totals to give their units, all metrics are shares."""
    plain = {score.metric for score in totals.scores if score.unit == "Plain"} if totals else set()
    with file.folder.reader(file.name) as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                row = parse_row(line)
            except (ValueError, RecursionError):
                raise InvalidInputError(
                    f"{file}: line {number} is no line of results; {WHAT_TO_NAME}"
                ) from None
            for name, value in row.scores.items():
                if value is not None and not (isfinite(value) if name in plain else 0 <= value <= 1):
                    raise InvalidInputError(
                        f"{file}: line {number} is no line of results, as its {name} is not from 0 to 1; "
                        f"a Plain metric needs {file.stem}.json beside its rows"
                    )
            yield row


def _results(chosen: Chosen, lines: Iterable[ResultRow], totals: Result | None, origins: Origins) -> Results:
    found: dict[int, Row] = {}
    names: dict[str, object] = {}
    of_corpus: set[str] = set()
    for line in lines:
        # Rejected rows score zero only where they do in the summary: within maxRejected.
        add_repeat(found, line, rejected_counts=totals is not None and totals.problem is None)
        names.update(line.scores)
        of_corpus.update(line.statistics or ())
    rows = list(found.values())
    if not rows:
        raise InvalidInputError(f"{chosen.file} is empty; {WHAT_TO_NAME}")
    scores = [score for score in totals.scores if score.subset is None] if totals else []
    # An lmEval metric may be over only some of the rows.
    least, repeats = (scores[0].rows, scores[0].repeats) if scores else (0, len(rows[0].repeats))
    if len(rows) < least or any(len(row.repeats) != repeats for row in rows):
        raise InvalidInputError(f"{chosen.file} lacks some of its rows; {_GRADE_AGAIN}")
    declared = _declared(chosen, totals, origins) if totals and of_corpus else {}
    # The tasks of an lmEval group may have metrics that the group has not.
    scales: dict[str, Scale] = {}
    for score in totals.scores if totals else ():
        scales.setdefault(score.metric, score.scale)
    metrics = {
        name: declared.get(name)
        or Metric(name, **dict(scale), from_rows=not_at_hand if name in of_corpus else None)
        for name, scale in (scales or dict.fromkeys(names, Scale())).items()
    }
    return Results(chosen.model, chosen.dataset, metrics, rows, totals)


def _declared(chosen: Chosen, totals: Result, origins: Origins) -> Mapping[str, Metric]:
    """The metrics with their functions, if the code that graded the rows is installed here."""
    if found := origins.launch_of(chosen, totals):
        launch, pair = found
        with suppress(InvalidInputError):
            if launch.graded(pair).grader == totals.grader:
                return launch.declared(pair)
    return {}
