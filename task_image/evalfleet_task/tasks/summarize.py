"""Summarize: gather the results of a plan into one table."""

import csv
import io
import logging
from datetime import UTC, datetime
from itertools import count
from posixpath import join

from evalfleet_api.reports import SummaryReport
from evalfleet_api.summary import Summary, format_table, score_table
from evalfleet_task.results import Result, Tally, current_result
from evalfleet_task.store.experiment import TIME_FORMAT, encode_document
from evalfleet_task.store.plans import PlannedPair
from evalfleet_task.store.storage import write_bytes
from evalfleet_task.tasks.base import Task

log = logging.getLogger(__name__)

_NOT_SCORED = "it has no result for these rows and settings; score it again"


class SummarizeTask(Task):
    def _run(self) -> SummaryReport:
        self.state_collector.phase = "summarizing"
        self._open_log("summarize/summarize")
        results = {pair.pair: self._result(pair) for pair in self._plan.pairs}
        doubts = [f"{pair}: {warning}" for pair, result in results.items() for warning in result.warnings]
        summary = Summary(
            complete=all(result.problem is None for result in results.values()),
            directory=join(self.file.work_dir, self._experiment.name),
            scores=[score for result in results.values() for score in result.scores],
            problems=[f"{pair}: {result.problem}" for pair, result in results.items() if result.problem],
            warnings=self._plan.report.warnings + doubts,
        )
        file = self._write(summary)
        log.info("Wrote %s\n%s", file, _as_text(summary))
        return SummaryReport(file=file, summary=summary)

    def _result(self, pair: PlannedPair) -> Result:
        result = current_result(self._experiment.storage, pair.pair, pair.fingerprint)
        return result or Tally(self._plan.spec.dataset(pair.dataset), pair).result(_NOT_SCORED)

    def _write(self, summary: Summary) -> str:
        storage, now = self._experiment.storage, f"{datetime.now(UTC):{TIME_FORMAT}}"
        stems = (f"summary/summary_{now}" + ("" if number == 1 else f"_{number}") for number in count(1))
        document = encode_document(summary.document())
        stem = next(stem for stem in stems if storage.create(f"{stem}.json", document))
        for extension, render in (("txt", _as_text), ("csv", _as_csv), ("md", _as_markdown)):
            write_bytes(storage, f"{stem}.{extension}", render(summary).encode())
        return f"{stem}.json"


def _notes(summary: Summary) -> list[str]:
    withheld = [f"No score for {problem}" for problem in summary.problems]
    return withheld + [f"Warning: {warning}" for warning in summary.warnings]


def _as_text(summary: Summary) -> str:
    notes = "".join(f"{note}\n" for note in _notes(summary))
    return format_table(score_table(summary.scores)) + "\n" + (notes and f"\n{notes}")


def _as_csv(summary: Summary) -> str:
    # No cell can become a formula: names start with a letter or a digit.
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(score_table(summary.scores))
    return text.getvalue()


def _as_markdown(summary: Summary) -> str:
    header, *rows = score_table(summary.scores)
    table = "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))
    # Indented as code, since a note may quote an endpoint's HTML.
    notes = "".join(f"    {' '.join(note.split())}\n" for note in _notes(summary))
    return table + (notes and f"\n{notes}")
