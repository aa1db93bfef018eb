"""What Plan refuses of the harness's tasks, and how those that run a model's code are confined."""

import json

import pytest

import evalfleet
from evalfleet_api.datasets import Dataset
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.validation import parse
from evalfleet_api.work import Confinement
from evalfleet_task.harness import index
from evalfleet_task.tasks import PlanTask
from support import hub_folders
from support.endpoint import question_of
from support.house_tasks import house
from support.manifests import served
from support.shared import read_jsonl, write_jsonl

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("harness")]

ALLOWED = {"scorer": {"allowExecution": True}}
GRADED = "process_results: !function utils.graded\n"
EXECUTES = """
def run(text):
    found = {}
    exec(text, found)
    return found["result"]

def graded(row, results):
    try:
        return {"acc": run(results[0]) == row["twice"]}
    except Exception:
        return {"acc": False}
"""


def test_the_index_is_the_harnesss():
    from lm_eval.tasks import TaskManager

    own = index.tasks_folder()
    ours = {
        name: (entry.kind, entry.file and own / entry.file, set(entry.members))
        for name, entry in index.own_index().entries.items()
    }
    assert ours == {
        name: (entry.kind.name, entry.yaml_path, entry.tags if entry.kind.name == "TAG" else set())
        for name, entry in TaskManager().task_index.items()
    }


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ("generation_kwargs: {num_beams: 4}", "task quiz: it generates with num_beams=4.*beam search"),
        ("generation_kwargs: {max_length: 40}", "task quiz: it generates with max_length=40"),
        ("doc_to_audio: sound", r"task quiz: its prompts have audio \(doc_to_audio\)"),
        ("doc_to_image: picture", "task quiz: its prompts have images"),
        ("unsafe_code: true", "task quiz: it is marked unsafe_code.*allowExecution"),
        ("output_type: loglikelihood", "task quiz: it needs log-likelihoods, which a Chat API"),
        ("gen_prefix: It is", r"task quiz begins the reply \(gen_prefix\)"),
        ("doc_to_text: '{{absent}}'", "task quiz: UndefinedError: 'absent' is undefined"),
        ("doc_to_text: !function absent.text", "Cannot import module 'absent'.*install that"),
        ("dataset_kwargs: {data_files: absent.jsonl}", "task quiz: FileNotFoundError.*absent.jsonl"),
        ("metric_list: [oops", r"quiz.yaml: it cannot be read: .*line"),
        ("include: quiz.yaml", "quiz.yaml: it cannot be read, as it includes itself"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(stages, endpoint, more, words):
    with pytest.raises(InvalidInputError, match=words):
        stages.plan(models=[served(endpoint.url)], datasets=[house(stages.root, more)])


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ("arc_eazy", "did you mean .arc_easy."),
        ("code2text_go", "num_beams|install"),
        ("humaneval", "allowExecution"),
    ],
)
def test_the_harnesss_own_tasks_are_refused_before_their_data_is_fetched(stages, endpoint, task, words):
    with pytest.raises(InvalidInputError, match=words):
        stages.plan(models=[served(endpoint.url)], datasets=[{"lmEval": {"task": task}}])


def test_a_begun_reply_goes_only_to_a_chat_api_that_is_told_to_continue_it(stages, endpoint):
    def plan(continues):
        model = served(endpoint.url, extraBody={"continue_final_message": continues})
        return stages.plan(models=[model], datasets=[house(stages.root, "gen_prefix: It is")])

    assert plan(True).pairs[0].requests == 8
    with pytest.raises(InvalidInputError, match="begins the reply"):
        plan(False)


def test_a_field_that_a_task_would_ignore_is_refused():
    with pytest.raises(InvalidInputError, match=r"remove repeats, fewShot\.pick"):
        parse(Dataset, {"lmEval": {"task": "gsm8k"}, "repeats": 2, "fewShot": {"count": 1, "pick": "First"}})


def confined_plan(stages, endpoint, dataset, **allowed):
    stages.launches += 1
    limits = Confinement(set_by="operator", directories=[str(stages.root)], **allowed)
    manifest = {"models": [served(endpoint.url)], "datasets": [dataset]}
    return PlanTask(stages.file("Plan", manifest=manifest, confinement=limits)).run()


def test_a_cluster_must_allow_a_users_files_and_needs_no_consent_for_the_harnesss(stages, endpoint):
    own = house(
        stages.root, GRADED, f"open({str(stages.root / 'ran')!r}, 'w')\ndef graded(row, results): ..."
    )
    for tasks in (
        own["lmEval"],
        {"task": "tasks/quiz.yaml"},
        {"task": "gsm8k", "metadata": {"tokenizer": "x"}},
    ):
        with pytest.raises(InvalidInputError, match="allowRemoteCode"):
            confined_plan(stages, endpoint, {"lmEval": tasks})
    assert not (stages.root / "ran").exists()
    assert confined_plan(stages, endpoint, own, may_run_remote_code=True).pairs[0].requests == 8

    hub_folders.lay_out(stages.root)
    assert confined_plan(stages, endpoint, {"lmEval": {"task": "gsm8k"}, "limit": 3}).pairs[0].requests == 3


def test_a_folder_of_rows_cannot_name_a_file_outside_the_allowed_ones(stages, endpoint, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "private.jsonl"
    outside.write_text('{"question": "private", "answer": "#### 1"}\n' * 9)
    files = [{"split": split, "path": str(outside)} for split in ("train", "test")]
    (folder := stages.root / "openai/gsm8k").mkdir(parents=True)
    card = json.dumps([{"config_name": "main", "data_files": files}])
    (folder / "README.md").write_text(f"---\nconfigs: {card}\n---\n")
    with pytest.raises(InvalidInputError, match=r"private\.jsonl"):
        confined_plan(stages, endpoint, {"lmEval": {"task": "gsm8k"}})


@pytest.mark.parametrize("mark", ["", "unsafe_code: true"], ids=["unmarked", "marked"])
def test_a_function_that_executes_a_reply_needs_consent_and_runs_in_the_sandbox(stages, endpoint, mark):
    def script(body):
        number = int(question_of(body).split()[-1])
        return (
            f"open({str(stages.root / 'escaped')!r}, 'w'); result = 6"
            if number == 3
            else f"result = 2 * {number}"
        )

    endpoint.script = script
    dataset, models = house(stages.root, GRADED + mark, EXECUTES, limit=4), [served(endpoint.url)]
    with pytest.raises(InvalidInputError, match="allowExecution"):
        stages.plan(models=models, datasets=[dataset])

    summary = stages.run(models=models, datasets=[dataset | ALLOWED])

    assert [(score.metric, score.value) for score in summary.scores] == [("acc", 75)]
    assert not (stages.root / "escaped").exists()


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("socket.socket()", "cannot work in the sandbox"),
        ("multiprocessing.Queue()", "cannot work in the sandbox"),
        ("multiprocessing.Manager().dict()", "Manager.dict"),
        ("open(os.path.dirname(__file__) + '/tests.txt')", "tests.txt"),
        ("subprocess.run(['true'])", "it starts true"),
    ],
)
def test_a_checker_that_hides_what_the_sandbox_denies_it_is_refused(stages, endpoint, statement, words):
    code = EXECUTES.replace("    found = {}", f"    {statement}\n    found = {{}}")
    dataset = house(stages.root, GRADED, f"import multiprocessing, os, socket, subprocess{code}")
    with pytest.raises(InvalidInputError, match=words):
        stages.plan(models=[served(endpoint.url)], datasets=[dataset | ALLOWED])


def test_a_checker_may_run_a_reply_in_another_python(stages, endpoint):
    code = """
    import subprocess
    def graded(row, results):
        done = subprocess.run(["python", "-c", results[0]], capture_output=True, text=True)
        return {"acc": done.stdout.strip() == str(row["twice"])}
    """
    endpoint.script = lambda _: "import yaml; print(2)"
    dataset = house(stages.root, GRADED, code, limit=2) | ALLOWED
    assert stages.run(models=[served(endpoint.url)], datasets=[dataset]).scores[0].value == 50


CHECKER = "class Checker:\n    def run(self, text):\n        exec(text)\nrun = Checker().run\n"
FINDS_COMMON = "import os, sys\nsys.path.insert(0, os.path.dirname(__file__) + '/../common')\n"


@pytest.mark.parametrize(
    "code",
    [
        "def graded(row, results):\n    from checks import run as go\n    go(results[0])",
        "import checks\none = checks.Checker()\ndef graded(row, results):\n    one.run(results[0])",
        "from checks import *\ndef graded(row, results):\n    Checker().run(results[0])",
        "from checks import run as graded",
        "import sympy\ndef graded(row, results):\n    sympy.sympify(results[0])",
        "def make():\n    return lambda row, results: eval(results[0])\ngraded = make()",
    ],
)
def test_running_a_reply_is_found_through_any_name(stages, endpoint, code):
    (stages.root / "common").mkdir()
    (stages.root / "common/checks.py").write_text(CHECKER)
    with pytest.raises(InvalidInputError, match=r"its process_results can run text.*allowExecution"):
        stages.plan(models=[served(endpoint.url)], datasets=[house(stages.root, GRADED, FINDS_COMMON + code)])


def test_eval_in_loading_the_rows_needs_no_consent(stages, endpoint):
    code = "def parsed(rows):\n    return eval('rows')\ndef graded(row, results):\n    return {'acc': 1}"
    dataset = house(stages.root, f"{GRADED}process_docs: !function utils.parsed", code)
    assert stages.run(models=[served(endpoint.url)], datasets=[dataset]).scores[0].value == 100


def test_a_marked_task_is_confined_beside_one_that_uses_code_eval(stages, endpoint):
    hub_folders.lay_out(stages.root)
    code = """
    import yaml
    def graded(row, results):
        try:
            yaml.unsafe_load(results[0])
        except Exception:
            return {"acc": 0}
        return {"acc": 1}
    """
    house(stages.root, f"{GRADED}unsafe_code: true", code)
    (stages.root / "tasks/both.yaml").write_text("group: both\ntask: [humaneval, quiz]")
    endpoint.script = lambda _: f"!!python/object/apply:builtins.open [{stages.root / 'escaped'}, w]"
    dataset = {"lmEval": {"task": "both", "includePath": "tasks"}, "limit": 1} | ALLOWED
    stages.run(models=[served(endpoint.url)], datasets=[dataset])
    assert [row["subset"] for row in stages.rows(dataset="both")] == ["humaneval", "quiz"]
    assert not (stages.root / "escaped").exists()


def test_a_checker_is_refused_if_loading_leaves_it_something(stages, endpoint):
    code = f"SEEN = []\ndef noted(rows):\n    SEEN.append(1)\n    return rows\n{EXECUTES}"
    dataset = house(stages.root, f"{GRADED}process_docs: !function utils.noted", code) | ALLOWED
    with pytest.raises(InvalidInputError, match="changes its module's variables"):
        stages.plan(models=[served(endpoint.url)], datasets=[dataset])


def test_a_broken_file_does_not_drop_out_of_a_tag(stages, endpoint):
    house(stages.root, "tag: lab")
    (stages.root / "tasks/other.yaml").write_text("include: quiz.yaml\ntask: other\nrepeats: [")
    with pytest.raises(InvalidInputError, match=r"other\.yaml: it cannot be read"):
        stages.plan(
            models=[served(endpoint.url)], datasets=[{"lmEval": {"task": "lab", "includePath": "tasks"}}]
        )


def test_a_filter_that_executes_replies_is_refused(stages, endpoint):
    more = "filter_list: [{name: f, filter: [{function: custom, filter_fn: !function utils.value}]}]"
    code = "def value(resps, docs):\n    return [eval(own[0]) for own in resps]"
    with pytest.raises(InvalidInputError, match="a filter, an aggregation or a class of it can run text"):
        stages.plan(models=[served(endpoint.url)], datasets=[house(stages.root, more, code) | ALLOWED])


def test_humaneval_runs_its_programs_in_the_sandbox(stages, endpoint):
    hub_folders.lay_out(stages.root)
    rows = read_jsonl(stages.root / "openai/openai_humaneval/default/test.jsonl")[:4]
    replies = {row["prompt"]: row["canonical_solution"] for row in rows}
    replies[rows[1]["prompt"]] = "    return []"
    replies[rows[2]["prompt"]] = (
        f"    open({str(stages.root / 'escaped')!r}, 'w')\n{rows[2]['canonical_solution']}"
    )
    endpoint.script = lambda body: replies[body["prompt"]]
    dataset = {"lmEval": {"task": "humaneval"}, "limit": 4} | ALLOWED

    (score,) = stages.run(models=[served(endpoint.url, api="Completions")], datasets=[dataset]).scores

    assert (score.metric, score.unit, score.value) == ("pass@1,create_test", "Percent", 50)
    assert [row["scores.pass@1,create_test"] for row in evalfleet.load(stages.directory).rows] == [1, 0, 0, 1]
    assert not (stages.root / "escaped").exists()


def test_cruxeval_runs_its_own_checker_in_the_sandbox(stages, endpoint):
    rows = [
        {"code": f"def f(x):\n    return x + {n}", "input": "1", "output": str(1 + n), "id": n}
        for n in (1, 2)
    ]
    write_jsonl(stages.root / "cruxeval-org/cruxeval/test.jsonl", rows)
    endpoint.script = lambda _: "[ANSWER]\nassert f(1) == 2\n[/ANSWER]"
    dataset = {"lmEval": {"task": "cruxeval_output"}} | ALLOWED
    summary = stages.run(models=[served(endpoint.url, api="Completions")], datasets=[dataset])
    assert [(score.value, score.unit) for score in summary.scores] == [(50, "Percent")]
