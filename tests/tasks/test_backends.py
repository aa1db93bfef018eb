"""A model backend of a user's own."""

import shutil

import pytest

from evalfleet_api.errors import InvalidInputError, PermanentError
from evalfleet_api.models import Model
from evalfleet_api.pods import without_env_values
from evalfleet_api.work import Confinement
from evalfleet_store import confinement
from evalfleet_store.keys import model_identity
from evalfleet_store.requests import Failure, GenerationRequest, LikelihoodRequest
from evalfleet_task.models.base import answer
from evalfleet_task.models.kinds import open_engine, open_prompter, reopen_prompter
from support.conversations import Conversations
from support.local import Project
from support.manifests import doubling_rows
from support.programs import program
from support.shared import REPOSITORY
from support.stages import Stages

HEAD = "from evalfleet_task.models import *\nclass Own(Backend):\n"
PARROT = """
    batch_size = 4
    def __init__(self, weights=None, **options): pass
    def generate(self, requests):
        return [Completion(f"{request.prompt} of {len(requests)}", False) for request in requests]
"""
QUESTION = GenerationRequest("key", "Hello", 8)


def own(folder, body=PARROT, pod=None, name="own", **settings):
    (folder / "own.py").write_text(HEAD + body.removeprefix("\n"))
    model = {"name": name, "custom": {"backend": "own.py:Own"} | settings, "pod": pod}
    return Model.model_validate(without_env_values(model))


def pin_of(model, folder):
    return open_prompter(model, folder, None).pin


def ask(model, folder, *requests, pin=None):
    replies = []
    answer(open_engine(model, pin or pin_of(model, folder), folder, 1), requests, replies.extend)
    return replies


@pytest.mark.slow
def test_the_example_runs_continues_and_notices_new_weights(tmp_path):
    project = Project(shutil.copytree(REPOSITORY / "examples/backend", tmp_path / "backend"))
    first = project.run()
    assert [row["output"] for row in first.rows("bigrams", "completed")] == [
        " honey",
        " grass",
        " eggs",
        " nests",
    ]
    assert [row["outcome"] for row in first.rows("bigrams", "ranked")] == ["correct"] * 3 + ["wrong"]
    assert len(project.run("--reuse").tasks("Infer")) == len(first.tasks("Infer")) == 1

    with (project.folder / "corpus.txt").open("a") as corpus:
        corpus.write("beavers build dams\n" * 2)
    assert [row["outcome"] for row in project.run("--reuse").rows("bigrams", "ranked")] == ["correct"] * 4


def test_the_turns_of_many_rows_are_batched(tmp_path):
    model = own(tmp_path)
    talks = Conversations(
        "abcdef", lambda row, said: None if len(said) == 2 else GenerationRequest("key", row, 8)
    )
    open_engine(model, pin_of(model, tmp_path), tmp_path, 1).run(talks)
    assert {row: [reply.text for reply in said] for row, said in talks.replies.items()} == {
        row: [f"{row} of 4"] * 2 for row in "abcdef"
    }


def test_thinking_stop_strings_rejections_and_numbers_of_numpy(tmp_path):
    body = """
    batch_size = 8
    def generate(self, requests):
        import numpy
        yield Completion("<think>Q: hm</think>Yes. Q: more", numpy.True_, numpy.int64(3))
        yield Rejected("too long")
    def score(self, requests):
        import numpy
        return [Scored(numpy.float32(request.context), numpy.True_) for request in requests]
    """
    scored = [LikelihoodRequest(value, value, "x") for value in ("-1.5", "nan", "2")]
    stopping = GenerationRequest("stop", "Hello", 8, stop=(" Q:",))
    text, rejected, good, *bad = ask(own(tmp_path, body), tmp_path, stopping, *scored, QUESTION)
    assert (text.text, text.reasoning, text.finish_reason, type(text.prompt_tokens)) == (
        "Yes.",
        "Q: hm",
        "stop",
        int,
    )
    assert rejected == Failure("key", "rejected", "too long")
    assert (good.log_likelihood, type(good.log_likelihood), type(good.greedy)) == (-1.5, float, bool)
    assert [(reply.key, reply.kind) for reply in bad] == [("nan", "error"), ("2", "error")]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("def generate(self, requests): return []", "gave 0 results for 1 request"),
        ("def generate(self, requests): return ['text']", r"gave 'text'; give Completion\(text, cut_off\)"),
        ("def generate(self, requests): return [Scored(-1, True)]", "give Completion"),
        ("def generate(self, requests): return [Completion(None, True)]", "give Completion"),
        (
            "def generate(self, requests): return 1 / 0",
            r"own\.py, line 3.*`generate` raised ZeroDivisionError",
        ),
        (
            "def __init__(self): raise OSError('no weights')",
            "line 3.*creating Own raised OSError: no weights",
        ),
        ("batch_size = 0", "batch_size must be"),
        ("pass", "has no `generate`"),
    ],
)
def test_a_faulty_backend_stops_with_a_clear_error(tmp_path, body, words):
    with pytest.raises(PermanentError, match=words):
        ask(own(tmp_path, f"    {body}"), tmp_path, QUESTION)


@pytest.mark.parametrize(
    ("body", "settings", "words"),
    [
        ("    pass", {"options": {"size": 1}}, "unexpected keyword argument 'size'"),
        ("    pass", {"backend": "absent.py:Own"}, "there is no file"),
        ("    pass", {"backend": "own.py:Other"}, "defines no"),
        ("    pass", {"backend": "own.py:Scored"}, "must be a subclass"),
        ("    pass", {"backend": "absent"}, "no installed package has a backend absent"),
        ("    pass(", {}, "line 3.*not valid Python"),
        (PARROT, {"files": {"weights": "absent"}}, r"custom\.files\.weights: there is no file or folder"),
    ],
)
def test_planning_refuses_a_mistake(tmp_path, body, settings, words):
    with pytest.raises(InvalidInputError, match=words):
        pin_of(own(tmp_path, body, **settings), tmp_path)


def test_all_that_can_change_an_answer_changes_the_identity(tmp_path):
    def identity(*body, experiment="one", **settings):
        return model_identity(pin_of(own(tmp_path, *body, **settings), tmp_path), experiment)

    for name in ("a", "b", "copy"):
        (tmp_path / name / "deep").mkdir(parents=True)
        (tmp_path / name / "deep/weights").write_text(name.replace("copy", "a"))
    chosen = {"env": [{"name": "WEIGHTS", "value": "unseen"}]}
    changes = [
        *({"files": {"weights": path}} for path in ("a", "b", "a/deep/weights", "b/deep/weights")),
        *({"options": {"size": size}} for size in (1, 2)),
        *({"revision": revision} for revision in ("1", "2")),
        *({"pod": chosen, "name": name} for name in ("a", "b")),
        {"pod": {"image": "other"}},
        {"api": "Chat"},
        {"experiment": "two"},
    ]
    found = [identity(), identity(f"{PARROT}    edited = True"), *(identity(**change) for change in changes)]
    assert len(set(found)) == len(found)
    assert identity(revision="1", files={"weights": "a"}) == identity(
        revision="1", files={"weights": "copy"}, name="renamed", experiment="two"
    )


def test_inference_runs_the_pinned_code_and_refuses_changed_files(tmp_path):
    (tmp_path / "weights").write_text("old")
    model = own(tmp_path, files={"weights": "weights"})
    pin = pin_of(model, tmp_path)
    (tmp_path / "own.py").unlink()
    assert reopen_prompter(model, pin, tmp_path).pin == pin
    assert ask(model, tmp_path, QUESTION, pin=pin)[0].text == "Hello of 1"
    (tmp_path / "weights").write_text("new")
    with pytest.raises(PermanentError, match="changed after the run was planned"):
        ask(model, tmp_path, QUESTION, pin=pin)


def test_a_backend_needs_the_administrators_consent(tmp_path):
    model = own(tmp_path)
    pin = pin_of(model, tmp_path)
    confinement.confine(Confinement(set_by="operator", directories=[str(tmp_path)]))
    with pytest.raises(InvalidInputError, match="allowRemoteCode"):
        pin_of(model, tmp_path)
    with pytest.raises(InvalidInputError, match="allowRemoteCode"):
        ask(model, tmp_path, QUESTION, pin=pin)


def test_an_installed_backend_is_known_by_its_version(tmp_path, monkeypatch):
    (tmp_path / "parrot_backend.py").write_text(HEAD + PARROT)
    (package := tmp_path / "parrot-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: parrot\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[evalfleet.backends]\nparrot = parrot_backend:Own\n")
    monkeypatch.syspath_prepend(tmp_path)
    model = own(tmp_path, backend="parrot")
    pin = pin_of(model, tmp_path)
    assert ask(model, tmp_path, QUESTION, pin=pin)[0].text == "Hello of 1"
    (package / "METADATA").write_text("Name: parrot\nVersion: 2\n")
    with pytest.raises(PermanentError, match="install the same version"):
        ask(model, tmp_path, QUESTION, pin=pin)


def test_options_reach_the_backend_as_written(tmp_path):
    options = {"env": {"value": 1}, "extraEnvs": "a=b"}
    assert own(tmp_path, options=options).custom.options == options


def test_a_program_asks_a_custom_model_and_a_custom_judge(tmp_path):
    body = """
    def __init__(self, step): self.step = step
    def generate(self, requests):
        return [Completion(str(int(one.prompt[-1]["content"]) + self.step), False) for one in requests]
    """
    source = """
    def evaluate(row):
        first = yield Ask(str(row["number"]))
        second = yield Ask(first.text)
        verdict = yield Ask(second.text, model="judge")
        return Grade(verdict.text, {"accuracy": int(verdict.text) == row["number"] + 102})
    """
    model, judge = (
        own(tmp_path, body, name=name, api="Chat", options={"step": step}).dump()
        for name, step in (("own", 1), ("judge", 100))
    )
    (tmp_path / "quiz.jsonl").write_text(doubling_rows(3))
    summary = Stages(tmp_path).run(models=[model], judges=[judge], datasets=[program(tmp_path, source)])
    assert [(score.metric, score.value) for score in summary.scores] == [("accuracy", 100)]
