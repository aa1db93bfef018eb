import base64
import json
import zlib

import pytest

from evalfleet_api.reports import PackedReport, PlanReport, pack, unpack
from evalfleet_api.states import MARK, last_log_line, last_state

GOOD = {"formatVersion": 1, "name": "a", "pid": 7, "phase": "inferencing"}


@pytest.mark.parametrize(
    "bad",
    [
        json.dumps(GOOD)[:-3],
        json.dumps(GOOD | {"formatVersion": 2}),
        json.dumps(GOOD | {"pid": 10**30}),
        json.dumps(GOOD | {"phase": "\x1b[2J"}),
        json.dumps(GOOD | {"datasets": [{"name": "d"}] * 1000}),
        json.dumps(GOOD | {"elapsedSeconds": float("nan")}),
        '{"a":' * 5000,
    ],
    ids=range(7),
)
def test_a_bad_record_is_skipped_for_the_one_before(bad):
    state = last_state(f"{MARK}{json.dumps(GOOD | {'pid': 1})}\nlog line\n{MARK}{bad}\n", mark=MARK)
    assert state.pid == 1


def test_a_mark_counts_only_at_the_start_of_a_line():
    text = f"the endpoint said: {MARK}{json.dumps(GOOD)}"
    assert (last_state(text, mark=MARK), last_log_line(f"{text}\n{MARK}{{}}\n")) == (None, text)


def test_text_from_a_task_cannot_drive_a_terminal():
    assert last_state(json.dumps(GOOD | {"error": "\x1b]0;x\x07\u202e"})).error == r"\x1b]0;x\x07\u202e"


def test_a_damaged_or_inflated_report_is_refused():
    report = PlanReport(experiment="e", pairs=[])
    packed = pack(report)
    assert unpack(packed, PlanReport) == report
    bomb = base64.b64encode(zlib.compress(b" " * 50_000_000)).decode()
    for data in (packed.data[:40], "!!", bomb):
        with pytest.raises(ValueError):  # noqa: PT011 - the words differ, and only the refusal matters
            unpack(PackedReport(sha256=packed.sha256, data=data), PlanReport)
