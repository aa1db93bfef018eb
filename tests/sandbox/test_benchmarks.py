"""HumanEval and MBPP, through the stages."""

import pytest
import yaml

from evalfleet.control.bridge.config import read_config
from evalfleet_api.errors import InvalidInputError
from evalfleet_store import confinement
from support.endpoint import obeying_stops, question_of
from support.manifests import served
from support.shared import read_jsonl, shared_file, write_jsonl
from support.stages import Stages

ALLOWED = {"scorer": {"allowExecution": True}}


def scores(summary):
    return {(score.model, score.metric): score.value for score in summary.scores}


@pytest.fixture
def humaneval(tmp_path, endpoint):
    """Runs it with a reply for each row."""
    folder = shared_file("data/humaneval")
    rows = {row["prompt"]: row for row in read_jsonl(folder / "test.jsonl")}

    def run(reply, api="Chat", **fields):
        endpoint.script = lambda body: obeying_stops(body, reply(rows[question_of(body)]))
        stages, dataset = Stages(tmp_path), {"benchmark": "humaneval", "path": str(folder)} | ALLOWED | fields
        summary = stages.run(models=[served(endpoint.url, api=api)], datasets=[dataset])
        return scores(summary), stages.rows(dataset="humaneval")

    return run


@pytest.mark.slow
def test_humanevals_own_solutions_score_100(humaneval):
    found, rows = humaneval(lambda row: row["canonical_solution"] + "\nprint(1 / 0)", "Completions")
    assert [row["details"] for row in rows] == [{"status": "passed"}] * 164
    assert found == {("served", "accuracy"): 100, ("served", "pass@1"): 100}
    assert not any("1 / 0" in row["output"] for row in rows)


@pytest.mark.slow
def test_empty_replies_score_0(humaneval):
    found, rows = humaneval(lambda row: "")
    assert set(found.values()) == {0}
    assert [row["outcome"] for row in rows] == ["unparsed"] * 164


@pytest.mark.slow
def test_no_stop_string_cuts_a_chat_models_code(humaneval):
    def reply(row):
        whole = row["prompt"] + row["canonical_solution"]
        return [
            f"Certainly.\n```python\n# The function\n{whole}```\nThat is all.",
            f"Certainly.\n```\n{whole}```",
            row["canonical_solution"],
            f"```python\n{row['prompt']}    pass\n```",
        ][int(row["task_id"].partition("/")[2])]

    _, rows = humaneval(reply, limit=4)
    assert [row["outcome"] for row in rows] == ["correct", "correct", "correct", "wrong"]


def task(number, setup=""):
    tests = [f"assert add{number}({n}) == {n + number}" for n in range(3)]
    return {
        "task_id": number,
        "text": f"Add {number}.",
        "code": f"def add{number}(n):\r\n  return n + {number}",
        "test_list": [*tests[:2], "assert add12(box.n) == 13"] if setup else tests,
        "test_setup_code": setup,
    }


@pytest.fixture
def mbpp(tmp_path):
    write_jsonl(tmp_path / "mbpp/prompt.jsonl", map(task, range(1, 6)))
    write_jsonl(tmp_path / "mbpp/test.jsonl", [task(11), task(12, "box = Box()\r\nbox.n = 1"), task(13)])
    return {"benchmark": "mbpp", "path": "mbpp", "limit": 3}


@pytest.mark.slow
def test_mbpp_shows_three_examples_and_runs_the_setup_after_the_solution(tmp_path, endpoint, mbpp):
    def script(body):
        number = int(question_of(body).rpartition("Add ")[2][:2])
        code = f"class Box: pass\ndef add{number}(n):\n  return n + {min(number, 12)}\n[DONE]\n\nYou are"
        return obeying_stops(body, code)

    def asked(row):
        return (
            f"You are an expert Python programmer, and here is your task: {row['text']} "
            "Your code should pass these tests:\n\n" + "\n".join(row["test_list"]) + "\n[BEGIN]\n"
        )

    endpoint.script, stages = script, Stages(tmp_path)
    models = [served(endpoint.url, "base", api="Completions"), served(endpoint.url, "chat")]
    stages.run(models=models, datasets=[mbpp | ALLOWED])
    for model in ("base", "chat"):
        assert [row["outcome"] for row in stages.rows(model, "mbpp")] == ["correct", "correct", "wrong"]
    shots = "".join(f"{asked(task(number))}{task(number)['code']}\n[DONE]\n\n" for number in (2, 3, 4))
    assert stages.rows("base", "mbpp")[0]["prompt"] == shots + asked(task(11))


@pytest.mark.parametrize("fields", [{}, {"scorer": {"allowExecution": False}}])
def test_code_is_not_run_unless_the_manifest_allows_it(tmp_path, endpoint, mbpp, fields):
    with pytest.raises(InvalidInputError, match="allowExecution: true"):
        Stages(tmp_path).run(models=[served(endpoint.url)], datasets=[mbpp | fields])
    assert endpoint.requests == []


class Bridged(Stages):
    def allow(self, **fields):
        usual = {"name": "a", "root": ".", "namespaces": ["n"], "kubeconfig": "key", "runners": {"local": {}}}
        (self.root / "key").touch()
        (self.root / "bridge.yaml").write_text(yaml.safe_dump(usual | fields))
        self.limits = read_config(self.root / "bridge.yaml").confinement()

    def file(self, stage, **fields):
        return super().file(stage, confinement=self.limits, **fields)


def test_a_bridge_must_allow_it_too_also_for_a_plan_made_elsewhere(tmp_path, endpoint, mbpp, request):
    request.addfinalizer(lambda: confinement.confine(None))
    stages, spec = Bridged(tmp_path), {"models": [served(endpoint.url)], "datasets": [mbpp | ALLOWED]}
    stages.allow()
    with pytest.raises(InvalidInputError, match="allowCode"):
        stages.plan(**spec)
    stages.allow(allowCode=True)
    stages.plan(**spec)
    stages.allow()
    with pytest.raises(InvalidInputError, match="allowCode"):
        stages.grade()
