"""The board on screens of every size, in a pipe and as a document."""

import io
import json
import re
from datetime import UTC, datetime

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from evalfleet.commands.board.display import Display
from evalfleet.commands.board.screen import screen_lines
from evalfleet.commands.board.view import Board, Row
from evalfleet_api.summary import Score

NOW = datetime(2026, 9, 3, tzinfo=UTC)
HOSTILE = "\x1b]0;owned\x07\x1b[2J\x9b31m\r\n[bold red]x[/]\u202e"
BUSY = Row(
    name="Infer vllm-api-general-chat/gsm8k",
    stage="Infer",
    kind="running",
    status="inferencing",
    process="1682634",
    done=451,
    total=1319,
    rate=49.93,
    seconds=11.2,
    log="logs/infer/vllm-api-general-chat/gsm8k.out",
    extra={"POST": 461, "RECV": 451, "FINISH": 451, "FAIL": 0},
)
SEVEN = ["gsm8k", "1682634", "451/1319 49.9 it/s", "0:00:11", "inferencing", BUSY.log, "POST=461 RECV=451"]


def board(*rows, **fields):
    return Board(**{"name": "nightly", "time": NOW, "phase": "Inferring", "rows": list(rows)} | fields)


def like(name, **changes):
    return BUSY.model_copy(update={"name": name} | changes)


def screen(boards, width=80, height=24):
    return [line.text for line in screen_lines(boards, width, height)]


def printed(boards, output=None, *, terminal=False, encoding="utf-8"):
    stream = io.TextIOWrapper(io.BytesIO(), encoding)
    stream.isatty = lambda: terminal
    Display(stream, output).finish(boards)
    stream.flush()
    return stream.buffer.getvalue().decode(encoding)


def test_a_wide_terminal_has_the_seven_columns_side_by_side():
    heading, line = screen([board(BUSY)], width=220)[-2:]
    assert len(re.split(r"  +", heading)) == 7
    assert f"[{'#' * 10:30}]" in line
    assert [line.index(text) for text in SEVEN] == sorted(line.index(text) for text in SEVEN)


def test_80_columns_lose_none_of_the_seven():
    lines = screen([board(BUSY)])
    assert [text for text in SEVEN if text not in "\n".join(lines)] == []
    assert max(map(len, lines)) <= 80


def test_among_2000_tasks_trouble_comes_first_and_the_finished_are_folded():
    done = [like(f"Infer m/done{n}", kind="finished", status="finish") for n in range(1000)]
    waiting = [
        like(f"Infer m/w{n}", kind="trouble", status="waiting", reason="no GPU is free") for n in range(994)
    ]
    busy = [like(f"Infer m/busy{n}") for n in range(5)]
    odd = like("Infer m/odd", kind="trouble", status="failed", reason="out of memory")
    lines = screen([board(*done, *busy, *waiting, odd)])
    names = [line.split()[1] for line in lines if line.startswith("Infer")]
    assert names == ["m/w0", "m/odd", *(f"m/busy{n}" for n in range(5))]
    assert {"  no GPU is free", "  out of memory"} <= set(lines)
    assert (lines[-1], len(lines) <= 24) == ("Not shown: 993 waiting, 1,000 finish", True)


def test_among_many_runs_trouble_comes_first_too():
    odd = like("Infer m/odd", kind="trouble", status="dead", reason="out of memory")
    runs = [board(BUSY, name=f"run{n:02}") for n in range(30)] + [board(BUSY, odd, name="zebra")]
    lines = screen([board(name="ended", over=True, phase="Succeeded"), *runs])
    assert lines[0] == "zebra: Inferring"
    assert lines[lines.index("  out of memory") - 1].startswith("zebra: Infer m/odd")
    assert len(lines) <= 24


words = st.text(st.sampled_from("ab /数据\u0301\x1b\t"), max_size=120)
rows = st.builds(
    Row,
    name=words.map("I{}".format),
    stage=st.just("Infer"),
    kind=st.sampled_from(["trouble", "running", "waiting", "finished"]),
    status=st.sampled_from(["loading model", "dead"]),
    reason=st.none() | words,
    process=st.none() | words,
    done=st.integers(0, 10**7),
    total=st.none() | st.integers(0, 10**7),
    rate=st.none() | st.floats(0, 1e6),
    seconds=st.none() | st.floats(0, 1e7),
    log=st.none() | words,
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(rows, max_size=30), st.integers(40, 300), st.integers(12, 60))
def test_any_board_fits_its_screen_and_accounts_for_every_row(rows, width, height):
    lines = screen([board(*rows)], width, height)
    assert len(lines) <= height
    assert max(map(cell_len, lines)) <= width
    folded = "".join(lines).partition("Not shown:")[2]
    shown = sum(line.startswith("I") for line in lines)
    assert shown + sum(map(int, re.findall(r"\d+", folded))) == len(rows)


@pytest.mark.parametrize("terminal", [False, True])
@pytest.mark.parametrize("output", [None, "wide", "json", "yaml"])
def test_no_text_can_drive_the_terminal_or_pass_for_markup(output, terminal, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "400")
    texts = dict.fromkeys(["name", "status", "reason", "process", "log", "task"], HOSTILE)
    score = Score(model=HOSTILE, dataset=HOSTILE, version="v", metric="m", mode="gen", rows=1, outcomes={})
    hostile = board(
        BUSY.model_copy(update=texts | {"extra": {HOSTILE: HOSTILE}}),
        **dict.fromkeys(["name", "namespace", "phase", "directory"], HOSTILE),
        notes=[HOSTILE],
        scores=[score],
    )
    text = printed([hostile], output, terminal=terminal)
    if terminal and output is None:
        text = re.sub(r"\x1b\[[\d;]*m", "", text)
    assert text.replace("\n", "").isprintable()
    assert "x[/]" in text


def test_a_pipe_gets_one_table_with_every_row_whole():
    long = "why " * 200 + "indeed"
    many = [like(f"Infer m/d{n}", kind="finished", reason=long) for n in range(2000)]
    lines = printed([board(BUSY, *many), board(BUSY, name="other")]).splitlines()
    heading, *table = lines[lines.index(next(line for line in lines if line.startswith("RUN"))) :]
    assert len(table) == 2002
    assert {line.index("1682634") for line in table} == {heading.index("PROCESS")}
    assert [text for text in SEVEN if text not in table[0]] == []
    assert table[1].endswith(long)


def test_json_and_yaml_say_the_same():
    document = json.loads(printed([board(BUSY)], "json"))
    assert document == yaml.safe_load(printed([board(BUSY)], "yaml"))
    assert (document["formatVersion"], document["runs"][0]["rows"][0]["done"]) == (1, 451)


@pytest.mark.parametrize("terminal", [False, True])
def test_a_name_that_the_encoding_lacks_does_not_end_the_board(terminal, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    assert "451/1319" in printed([board(like("Infer m/数据"))], terminal=terminal, encoding="ascii")
