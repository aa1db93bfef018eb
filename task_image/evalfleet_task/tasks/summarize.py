"""Summarize: gather the results of a plan into one table, and publish its answers to the station."""

import csv
import io
import logging
from collections.abc import Mapping
from datetime import UTC, datetime
from itertools import count
from posixpath import join

from evalfleet_api.errors import PermanentError
from evalfleet_api.reports import SummaryReport
from evalfleet_api.summary import Score, Summary, format_table, score_table
from evalfleet_task.results import Result, current_result, why_unanswered
from evalfleet_task.store import answers
from evalfleet_task.store.experiment import TIME_FORMAT, Pair, encode_document, predictions_folder
from evalfleet_task.store.plans import PlannedPair, read_rows
from evalfleet_task.store.station import ResultStation
from evalfleet_task.store.storage import write_bytes
from evalfleet_task.tally import Tally
from evalfleet_task.tasks.base import Task, explain

log = logging.getLogger(__name__)

_NOT_SCORED = "it has no result for these rows and settings; score it again"


class SummarizeTask(Task):
    def _run(self) -> SummaryReport:
        self.state_collector.update_task_state("summarizing")
        self._open_log("summarize/summarize")
        warnings = self._plan.report.warnings + self._publish()
        if self._plan.spec.mode == "Infer":
            problems = {pair.pair: self._unanswered(pair) for pair in self._plan.pairs}
            return SummaryReport(file=None, summary=self._summary([], problems, warnings))
        results = {pair.pair: self._result(pair) for pair in self._plan.pairs}
        summary = self._summary(
            [score for result in results.values() for score in result.scores],
            {pair: result.problem for pair, result in results.items()},
            warnings
            + [f"{pair}: {warning}" for pair, result in results.items() for warning in result.warnings],
        )
        file = self._write(summary)
        log.info("Wrote %s\n%s", file, _as_text(summary))
        return SummaryReport(file=file, summary=summary)

    def _summary(
        self, scores: list[Score], problems: Mapping[Pair, str | None], warnings: list[str]
    ) -> Summary:
        return Summary(
            complete=not any(problems.values()),
            directory=join(self.file.work_dir, self._experiment.name),
            scores=scores,
            problems=[f"{pair}: {problem}" for pair, problem in problems.items() if problem],
            warnings=warnings,
        )

    def _unanswered(self, pair: PlannedPair) -> str | None:
        found, failures = self._answers(pair), self._failures(pair)
        tally = Tally(self._plan.spec.dataset(pair.dataset), pair)
        for row in read_rows(self._experiment.storage, pair):
            if refusal := why_unanswered(row, found, failures):
                tally.add_outcome(row.index, *refusal)
        return tally.problem()

    def _publish(self) -> list[str]:
        """Returns warnings. A station that cannot be written must not cost the run its scores."""
        settings = self._plan.spec.station
        if settings is None:
            return []
        station = ResultStation(self._open_storage(settings.path, shared=True))
        try:
            for pair in self._plan.pairs:
                model = self._plan.models.get(pair.model)
                if model and model.pin.shareable:
                    offered = self._answers(pair)
                    overwrite = offered.keys() - self._borrowed(pair) if settings.overwrite else ()
                    added = station.publish(model.identity, offered, overwrite=overwrite)
                    log.info("%s: published %d answers to %s", pair.pair, added, settings.path)
        except (OSError, PermanentError) as error:
            return [f"the answers were not published to the station {settings.path}: {explain(error)}"]
        return []

    def _borrowed(self, pair: PlannedPair) -> set[str]:
        """What came from a station must not overwrite what somebody has mended there since."""
        storage = self._experiment.storage
        segments = filter(answers.is_from_station, answers.segments(storage, predictions_folder(pair.pair)))
        return {answer.key for answer in answers.read_answers(storage, segments)}

    def _result(self, pair: PlannedPair) -> Result:
        result = current_result(self._experiment.storage, pair.pair, pair.fingerprint)
        if result is None:
            return Tally(self._plan.spec.dataset(pair.dataset), pair).result(
                self._unanswered(pair) or _NOT_SCORED
            )
        return result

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
