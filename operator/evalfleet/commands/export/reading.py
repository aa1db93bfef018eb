"""An experiment's last summary with its manifest and rows. It needs only what `evalfleet fetch` copies."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from evalfleet_api.datasets import Dataset
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.evalrun import EvalRunSpec
from evalfleet_api.schema import Record
from evalfleet_api.summary import Score, Summary
from evalfleet_store.experiment import TIME_FORMAT, Pair, plan_folder, read_record, summary_files
from evalfleet_store.formats import is_intact
from evalfleet_store.harness import HarnessRecord, record_file
from evalfleet_store.results import Result, result_file, result_rows_file, was_altered
from evalfleet_store.rows import ResultRow, parse_row
from evalfleet_store.storage import Storage, read_bytes

_CONTINUE = "continue the experiment with `evalfleet run --reuse`"


class _Manifest(Record):
    spec: EvalRunSpec


class NoRowsError(Exception):
    """The stored rows are not those that the summary's scores came from."""


@dataclass(frozen=True)
class Launch:
    storage: Storage
    summary: Summary
    plan: str
    spec: EvalRunSpec
    # When its summary was written. Summaries of one second differ in the microseconds.
    ended: datetime

    @cached_property
    def _scores(self) -> dict[Pair, list[Score]]:
        scores = defaultdict(list)
        for score in self.summary.scores:
            scores[Pair(score.model, score.dataset)].append(score)
        return scores

    def scores(self, pair: Pair) -> list[Score]:
        """Of a dataset with its subsets, or of a summary group."""
        return self._scores.get(pair, [])

    def harness_record(self, dataset: Dataset) -> HarnessRecord | None:
        if dataset.lm_eval is None:
            return None
        path = f"{plan_folder(self.plan)}/{record_file(dataset.lm_eval.digest or '')}"
        record = read_record(self.storage, path, HarnessRecord)
        if record is None or record.digest != dataset.lm_eval.digest:
            raise InvalidInputError(f"{self.storage.location}/{path} is missing or changed; {_CONTINUE}")
        return record

    def rows(self, pair: Pair) -> list[ResultRow]:
        """Raises NoRowsError."""
        result = read_record(self.storage, result_file(pair), Result)
        if result is None or result.scores != self.scores(pair):
            raise NoRowsError(f"{pair} has no rows that belong to the last summary; {_CONTINUE}")
        if was_altered(self.storage, result_file(pair).removesuffix(".json"), result):
            raise NoRowsError(f"the rows of {pair} fail their checksum; {_CONTINUE}")
        try:
            with self.storage.reader(result_rows_file(pair)) as lines:
                return [parse_row(line) for line in lines if line.strip()]
        except (FileNotFoundError, ValueError):
            # Release 0.1.0 kept no checksum.
            raise NoRowsError(f"the rows of {pair} are missing or damaged; {_CONTINUE}") from None


def read_launch(storage: Storage, file: str | None = None) -> Launch:
    """The launch that wrote this summary file, or by default the last."""
    file = file or next(iter(summary_files(storage)), None)
    summary = read_record(storage, file, Summary) if file else None
    if file is None or summary is None:
        raise InvalidInputError(f"{storage.location} has no summary yet; {_CONTINUE}")
    if summary.checksum and not is_intact(json.loads(read_bytes(storage, file) or "{}")):
        raise InvalidInputError(f"{storage.location}/{file} fails its checksum; {_CONTINUE}")
    day, time, *number = re.findall(r"\d+", file)
    ended = datetime.strptime(f"{day}_{time}", TIME_FORMAT).replace(tzinfo=UTC)
    # Release 0.1.0 did not name the plan. It is the last one that has the summary's models and datasets.
    plans = [summary.plan] if summary.plan else reversed(storage.child("configs").folders())
    for plan in plans:
        manifest = read_record(storage, f"{plan_folder(plan)}/manifest.json", _Manifest)
        if manifest and (summary.plan or _is_of(summary, manifest.spec)):
            return Launch(
                storage, summary, plan, manifest.spec, ended.replace(microsecond=sum(map(int, number)))
            )
    raise InvalidInputError(f"{storage.location}/configs lacks the manifest of {file}; {_CONTINUE}")


def _is_of(summary: Summary, spec: EvalRunSpec) -> bool:
    subjects = [item.name for item in spec.datasets] + [item.name for item in spec.summary_groups or ()]
    pairs = {(model.name, name) for model in spec.models for name in subjects}
    return pairs == {(score.model, score.dataset) for score in summary.scores}
