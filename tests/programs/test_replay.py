"""A user's program through Plan, Infer and Eval."""

import itertools
from contextlib import suppress

import pytest

from evalfleet_api.errors import PermanentError
from evalfleet_api.work import Shard
from evalfleet_task.tasks import InferTask
from support.endpoint import completion, question_of, refusal
from support.judging import asked_of
from support.manifests import served
from support.programs import FIVE_TURNS, adds_one, program
from support.stages import Stages

ASKS_A_REFEREE = """
def evaluate(row):
    first = yield Ask(f"Add one to {row['number'] * 100}")
    hint = yield Ask(f"Add one to {first.text}", model="referee")
    last = yield Ask(f"Add one to {hint.text}")
    return Grade(last.text, {"accuracy": int(last.text) == row["number"] * 100 + 3})
"""


@pytest.fixture
def run(stages, endpoint):
    endpoint.script = adds_one

    def run(source, *, model=(), on=stages, spec=(), **fields):
        endpoint.requests.clear()
        dataset = program(stages.root, source, **fields)
        return on.run(models=[served(endpoint.url, **dict(model))], datasets=[dataset], **dict(spec))

    return run


def test_every_turn_is_asked_by_the_first_infer_task_and_kept_once_in_the_transcript(run, stages, endpoint):
    (score,) = run(FIVE_TURNS).scores

    assert (score.metric, score.value, score.outcomes["correct"]) == ("accuracy", 100, 20)
    assert (len(endpoint.requests), stages.report.pairs[0].pending_requests) == (100, 20)
    assert [report.pairs for report in stages.rounds] == [[]]
    row = stages.rows()[3]
    assert (row["columns"], row["output"], row["extracted"]) == ({"number": 3, "twice": 6}, "305", "305")
    assert [(one.get("continues"), one["messages"], one["output"]) for one in row["transcript"][:2]] == [
        (None, [{"role": "user", "content": "Add one to 300"}], "301"),
        (0, [{"role": "user", "content": "Add one to 301"}], "302"),
    ]


@pytest.mark.parametrize("generation", [{}, {"temperature": 1}])
def test_a_new_grader_asks_no_model_and_a_new_turn_asks_only_itself(run, endpoint, generation):
    (first,) = run(FIVE_TURNS, generation=generation).scores
    (second,) = run(FIVE_TURNS.replace("==", "!="), generation=generation).scores
    assert (second.value, endpoint.requests) == (0, [])
    assert second.version != first.version

    run(FIVE_TURNS.replace("range(5)", "range(6)"), generation=generation)
    assert len(endpoint.requests) == 20


def test_another_model_or_setting_reuses_nothing(run, endpoint):
    run(FIVE_TURNS, model={"revision": "1"})
    for changes in ({"revision": "2"}, {"revision": "2", "generation": {"maxTokens": 9}}):
        run(FIVE_TURNS, model=changes)
        assert len(endpoint.requests) == 100


def test_a_station_has_the_later_turns_too(run, stages, endpoint):
    station = {"station": {"path": "station", "create": True, "read": True}}
    judges = {"judges": [served(endpoint.url, "referee", revision="1")]}
    run(ASKS_A_REFEREE, model={"revision": "1"}, spec=station | judges)
    other = Stages(stages.root, "other")
    assert (
        run(ASKS_A_REFEREE, model={"revision": "1"}, spec=station | judges, on=other).scores[0].value == 100
    )
    assert endpoint.requests == []


def test_a_failed_turn_withholds_the_score_and_the_next_launch_goes_on_from_it(run, stages, endpoint):
    endpoint.script = lambda body: refusal(500) if question_of(body).endswith(" 302") else adds_one(body)
    with pytest.raises(PermanentError, match="1 of 98 requests failed"):
        run(FIVE_TURNS, model={"retries": 0})
    stages.grade()
    (score,) = stages.summarize().scores
    assert (score.value, score.value_bounds, score.outcomes["error"]) == (None, [95, 100], 1)
    assert "HTTP 500" in stages.rows()[3]["error"]

    endpoint.script = adds_one
    assert run(FIVE_TURNS, model={"retries": 0}).scores[0].value == 100
    assert list(endpoint.asked) == ["Add one to 302", "Add one to 303", "Add one to 304"]


def test_an_endpoint_is_asked_in_the_middle_of_a_row_without_another_round(run, stages, endpoint):
    summary = run(ASKS_A_REFEREE, spec={"judges": [served(endpoint.url, "referee")]})
    assert (summary.scores[0].value, len(asked_of(endpoint, "referee"))) == (100, 20)
    assert [report.pairs for report in stages.rounds] == [[]]
    assert [one["model"] for one in stages.rows()[0]["transcript"]] == ["served", "referee", "served"]


KEY = {"env": [{"name": "KEY", "value": "another"}]}


@pytest.mark.parametrize(
    ("model", "judge"), [({"pod": KEY}, {"pod": KEY}), ({"pod": KEY}, {"apiKeyEnv": "KEY"})]
)
def test_a_judge_whose_key_the_task_may_lack_gets_a_round_of_its_own(
    run, stages, endpoint, monkeypatch, model, judge
):
    monkeypatch.setenv("KEY", "sk-judge")
    summary = run(ASKS_A_REFEREE, model=model, spec={"judges": [served(endpoint.url, "referee", **judge)]})
    assert (summary.scores[0].value, len(endpoint.requests)) == (100, 60)
    assert [[(pair.model, pair.pending_requests) for pair in report.pairs] for report in stages.rounds] == [
        [("referee", 20)],
        [("served", 20)],
        [],
    ]


def test_a_judge_that_refuses_the_key_costs_the_model_no_answer(run, stages, endpoint):
    endpoint.script = lambda body: refusal(401) if body["model"] == "referee" else adds_one(body)
    spec = {"judges": [served(endpoint.url, "referee")]}
    with pytest.raises(PermanentError, match="401"):
        run(ASKS_A_REFEREE, spec=spec)
    stages.grade()
    assert {row["error"].partition(":")[0] for row in stages.rows()} == {"judge referee"}

    endpoint.script = adds_one
    assert run(ASKS_A_REFEREE, spec=spec).scores[0].value == 100
    assert len(asked_of(endpoint, "served")) == 20


def test_a_list_is_asked_at_once_with_each_asks_own_settings(run, stages, endpoint):
    source = """
    def evaluate(row):
        nothing = yield []
        one, two = yield [Ask("Add one to 1", max_tokens=7, stop="x"), Ask("Add one to 2", maxTokens=8)]
        return Grade(one.text + two.text, {"accuracy": nothing == [], "half": 0.5})
    """
    summary = run(source, generation={"maxTokens": 99, "repetitionPenalty": 1.5})
    assert {score.metric: score.value for score in summary.scores} == {"accuracy": 100, "half": 50}
    assert sorted((body["max_tokens"], body["repetition_penalty"]) for body in endpoint.requests) == [
        (7, 1.5),
        (8, 1.5),
    ]
    assert stages.rows()[19]["extracted"] == "23"


def test_every_sample_is_a_draw_of_its_own_however_alike_the_rows_are(run, endpoint):
    source = """
    def evaluate(row):
        yield Ask("Add one to 1")
        yield [Ask("Add one to 2", temperature=1)] * 2
        last = yield Ask("Add one to 2", temperature=1)
        return Grade(last.text, {"accuracy": True})
    """
    run(source, repeats=2)
    assert len({body["seed"] for body in endpoint.requests if "seed" in body}) == 20 * 2 * 3
    assert len(endpoint.requests) == 1 + 20 * 2 * 3
    run(source, repeats=2)
    assert endpoint.requests == []


def test_two_tasks_that_get_different_answers_to_one_ask_leave_a_score_of_the_first(stages, endpoint):
    source = """
    def evaluate(row):
        name = yield Ask("Who are you?")
        last = yield Ask(f"{name.text}, add one to {row['number']}")
        return Grade(name.text, {"accuracy": int(last.text) == row["number"] + 1})
    """
    names = itertools.count()
    endpoint.script = lambda body: f"No. {next(names)}" if "Who" in question_of(body) else adds_one(body)
    stages.plan(models=[served(endpoint.url)], datasets=[program(stages.root, source)])
    stages.infer("served", "quiz", 0, 10)
    # As if the second task had begun before the first stored anything.
    (first,) = stages.segments()
    hidden = first.rename(stages.root / "hidden")
    stages.infer("served", "quiz", 10, 20)
    hidden.rename(first)
    stages.grade()

    assert stages.summarize().scores[0].value == 100
    assert {row["extracted"] for row in stages.rows()} == {"No. 0"}


def test_a_program_sees_no_thinking_and_cannot_change_the_row(run, stages, endpoint):
    source = """
    def evaluate(row):
        answer = yield Ask(f"Add one to {row.pop('number')}")
        return Grade(answer.message["content"], {"thought": answer.reasoning == "hm"})
    """
    endpoint.script = lambda body: completion(f"<think>hm</think>\n\n{adds_one(body)}")
    assert run(source).scores[0].value == 100
    assert (stages.rows()[4]["extracted"], stages.rows()[4]["columns"]["number"]) == ("5", 4)


def test_a_declared_metric_has_its_unit_and_gates_wait_for_the_rows_to_name_it(run):
    source = """
    @metrics(Metric("length", unit="Plain", higher_is_better=False))
    def evaluate(row):
        answer = yield Ask(f"Add one to {row['number']}")
        return Grade(answer.text, {"length": len(answer.text)})
    """
    summary = run(source, spec={"gates": [{"dataset": "quiz", "metric": "length", "max": 1.5}]})
    (score,) = summary.scores
    assert (score.value, score.unit, score.higher_is_better) == (pytest.approx(1.55), "Plain", False)
    assert [gate.passed for gate in summary.gates] == [False]


def test_mode_infer_says_which_row_lacks_a_later_turn(stages, endpoint):
    endpoint.script = lambda body: refusal(500) if question_of(body).endswith(" 302") else adds_one(body)
    dataset = program(stages.root, FIVE_TURNS)
    stages.plan(models=[served(endpoint.url, retries=0)], datasets=[dataset], mode="Infer")
    with suppress(PermanentError):
        stages.infer("served", "quiz")
    (problem,) = stages.summarize().problems
    assert "1 of 20 rows got no grade (row 3: " in problem


def test_a_program_may_run_an_event_loop_of_its_own(run):
    source = """
    import asyncio
    def evaluate(row):
        answer = yield Ask(f"Add one to {row['number']}")
        return Grade(asyncio.run(asyncio.sleep(0, answer.text)), {"accuracy": True})
    """
    assert run(source).scores[0].value == 100


def test_an_endpoint_that_refuses_the_key_ends_the_task_and_every_row_says_why(run, stages, endpoint):
    endpoint.script = lambda _: refusal(401)
    with pytest.raises(PermanentError, match="401"):
        run(FIVE_TURNS)
    stages.grade()
    assert ["401" in row["error"] for row in stages.rows()] == [True] * 20


def test_a_second_attempt_counts_the_turns_that_the_first_one_stored(stages, endpoint):
    def fails_in_turn_4(body):
        return refusal(500) if question_of(body).endswith(" 303") else adds_one(body)

    def attempt():
        task = InferTask(stages.file("Infer", model="served", shards=[Shard(dataset="quiz")]))
        with suppress(PermanentError):
            task.run()
        progress = task.state_collector.dataset("quiz")
        return progress.done, progress.total, progress.unplanned

    stages.plan(models=[served(endpoint.url, retries=0)], datasets=[program(stages.root, FIVE_TURNS)])
    endpoint.script = fails_in_turn_4
    assert attempt() == (98, 99, 79)
    endpoint.script = adds_one
    assert attempt() == attempt() == (100, 100, 80)


def test_a_summary_alone_keeps_no_score_of_what_a_program_asked_before(run, stages, endpoint):
    file = stages.root / "step.txt"
    source = f"""
    def evaluate(row):
        first = yield Ask(f"Add one to {{row['number']}}")
        last = yield Ask("Then add one to " + open({str(file)!r}).read())
        return Grade(last.text, {{"accuracy": last.text == "2"}})
    """

    def summarized(step):
        file.write_text(step)
        stages.plan(models=[served(endpoint.url)], datasets=[program(stages.root, source)], mode="Summarize")
        return stages.summarize().scores[0].value

    for step in "15":
        file.write_text(step)
        run(source)
    assert [summarized(step) for step in "751"] == [None, 0, 100]


def test_a_later_turn_that_meets_a_refused_key_says_so(run, stages, endpoint):
    endpoint.script = lambda body: refusal(401) if len(body["messages"]) > 1 else adds_one(body)
    with pytest.raises(PermanentError, match="401"):
        run(FIVE_TURNS)
    stages.grade()
    assert ["401" in row["error"] for row in stages.rows()] == [True] * 20
