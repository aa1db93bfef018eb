"""The scores and the result rows of one launch of an experiment."""

import html
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, fields

from evalfleet.commands.experiments.locations import find_directory, open_location
from evalfleet.commands.library.tables import Record, Table
from evalfleet_api.errors import PermanentError
from evalfleet_api.gates import gate_lines
from evalfleet_api.storage import is_s3
from evalfleet_api.summary import Score, Summary, format_table, score_table
from evalfleet_api.text import printable
from evalfleet_store.experiment import Pair, launched_at, read_record, summary_files, summary_time
from evalfleet_store.formats import CHECKSUM, DamagedError, is_intact
from evalfleet_store.results import Result, result_file, result_rows_file, was_altered
from evalfleet_store.rows import ResultRow, parse_row
from evalfleet_store.storage import Storage, read_bytes

_FIRST_OF_SCORES = ("model", "dataset", "subset", "metric", "value", "stderr", "rows")
_FIRST_OF_ROWS = ("model", "dataset", "subset", "id", "repeat", "outcome", "gold", "extracted", "output")
_GRADE_AGAIN = "grade it again with `evalfleet run --reuse -m eval`"


class Results:
    """What `evalfleet.run` and `evalfleet.load` return."""

    def __init__(self, storage: Storage, summary: Summary) -> None:
        self.directory = storage.location
        self.complete = summary.complete
        self.problems = list(summary.problems)
        self.warnings = list(summary.warnings)
        self.gates = [gate.model_dump(mode="json", by_alias=False) for gate in summary.gates]
        self.gates_passed = summary.complete and summary.gates_passed
        self._storage = storage
        self._summary = summary
        self._launches = set(storage.child("configs").folders())
        self._by_pair: dict[Pair, list[Score]] = {}
        for score in summary.scores:
            # A summary group has no rows of its own. Release 0.1.0 did not list the datasets' graders.
            if score.dataset in summary.graders if summary.graders else score.mean is None:
                self._by_pair.setdefault(Pair(score.model, score.dataset), []).append(score)

    @property
    def scores(self) -> Table:
        """A record for each model, dataset, subset and metric. A withheld `value` is None."""
        return Table(
            list(dict.fromkeys([*_FIRST_OF_SCORES, *Score.model_fields])),
            lambda _: (score.model_dump(by_alias=False) for score in self._summary.scores),
            numbers=("value", "stderr"),
            shown=_FIRST_OF_SCORES,
        )

    @property
    def rows(self) -> Table:
        """A record for each model, row and repeat, with a column `scores.<metric>` for each metric."""
        scores = (score for own in self._by_pair.values() for score in own)
        # pass@k is computed over a row's repeats, so no single one has it.
        names = dict.fromkeys(score.metric for score in scores if not score.metric.startswith("pass@"))
        metrics = [f"scores.{name}" for name in names]
        others = (item.name for item in fields(ResultRow))
        columns = list(dict.fromkeys([*_FIRST_OF_ROWS, *metrics, *others]))
        return Table(columns, self._read_rows, numbers=metrics, shown=_FIRST_OF_ROWS)

    def __repr__(self) -> str:
        summary = self._summary
        lines = [
            f"{'Results' if self.complete else 'INCOMPLETE results'} in {self.directory}",
            *([format_table(score_table(summary.scores, errors=True))] if summary.scores else []),
            *(f"Problem: {problem}" for problem in self.problems),
            *(f"Warning: {warning}" for warning in self.warnings),
            *gate_lines(summary.gates),
        ]
        return printable("\n".join(lines))

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

    def _read_rows(self, equal: Mapping[str, object]) -> Iterator[Record]:
        for pair, scores in self._by_pair.items():
            if (
                equal.get("model", pair.model) != pair.model
                or equal.get("dataset", pair.dataset) != pair.dataset
            ):
                continue
            if result := self._result_behind(pair, scores):
                with self._storage.reader(result_rows_file(pair)) as lines:
                    yield from (_record(pair, parse_row(line), result) for line in lines)

    def _result_behind(self, pair: Pair, scores: Sequence[Score]) -> Result | None:
        """None if the launch graded no row of the pair. A stored result may then be an earlier launch's."""
        result = read_record(self._storage, result_file(pair), Result)
        is_later = result and result.plan and self._launches and result.plan not in self._launches
        if result is None or is_later or result.scores != scores:
            if not is_later and all(score.value is None for score in scores):
                return None
            raise PermanentError(
                f"the rows of {pair} in {self.directory} are no longer those behind these scores; "
                "load the experiment again once its last launch has ended"
            )
        if was_altered(self._storage, f"results/{pair}", result):
            file = f"{self.directory}/{result_rows_file(pair)}"
            raise DamagedError(f"{file} or its totals fail their checksum; {_GRADE_AGAIN}")
        return result


class IncompleteError(PermanentError):
    """Some score is withheld or missing. `results` has the others, and the rows."""

    results: Results


def load(directory: str | os.PathLike[str], *, allow_incomplete: bool = False) -> Results:
    """The last launch of an experiment, or of a work directory's latest one. Either may be in s3://.

    Raises IncompleteError if a score is withheld or the launch has not ended, unless `allow_incomplete`.
    """
    location = os.fspath(directory)
    # The rows are read later, when the current folder may be another.
    location = location if is_s3(location) else os.path.abspath(os.path.expanduser(location))  # noqa: PTH100, PTH111
    storage = find_directory(open_location(location))
    return checked(Results(storage, _last_summary(storage)), allow_incomplete=allow_incomplete)


def checked(results: Results, *, allow_incomplete: bool) -> Results:
    if results.complete or allow_incomplete:
        return results
    problems = "; ".join(results.problems)
    error = IncompleteError(
        f"{results.directory} is incomplete: {problems}. To take it as it is, pass allow_incomplete=True"
    )
    error.results = results
    raise error


def _last_summary(storage: Storage) -> Summary:
    """It is marked as incomplete if a later launch has begun, since that was to replace it."""
    file = next(iter(summary_files(storage)), None)
    summary = read_record(storage, file, Summary) if file else None
    if file is None or summary is None:
        problem = "it has no summary: it is still running, was interrupted, or ran in mode Infer"
        return Summary(complete=False, directory=storage.location, problems=[problem])
    document = json.loads(read_bytes(storage, file) or "{}")
    if CHECKSUM in document and not is_intact(document):
        raise DamagedError(f"{storage.location}/{file} fails its checksum; {_GRADE_AGAIN}")
    launches = launched_at(storage)
    # Release 0.1.0 did not name a summary's launch, and its file's time is cut to the second.
    since = launches.get(summary.plan or "") or summary_time(file).replace(microsecond=999_999)
    if any(began > since for began in launches.values()):
        problem = "its last launch has no summary, so these scores are those of an earlier one"
        return summary.model_copy(update={"complete": False, "problems": [problem, *summary.problems]})
    return summary


def _record(pair: Pair, row: ResultRow, result: Result) -> Record:
    record = {item.name: getattr(row, item.name) for item in fields(row)}
    # A rejected row scores zero only where it does in the summary, which is within maxRejected.
    if row.outcome == "rejected" and result.problem is not None:
        record["scores"] = dict.fromkeys(row.scores)
    return record | {
        "model": pair.model,
        "dataset": pair.dataset,
        "judge": asdict(row.judge) if row.judge else None,
        "transcript": [asdict(exchange) for exchange in row.transcript] if row.transcript else None,
        **{f"scores.{metric}": value for metric, value in record["scores"].items()},
    }
