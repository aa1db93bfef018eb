import sys

import pytest

from evalfleet_api.errors import InvalidInputError, PermanentError
from evalfleet_api.scorers import Scorer
from evalfleet_api.work import Confinement
from evalfleet_store import confinement
from evalfleet_task.scorers.kinds import open_scorer
from support.manifests import served
from support.shared import write_jsonl
from support.stages import Stages

MODULE = """
from evalfleet_task.scorers import Grade, TextScorer, UnusableRowError


class Brevity(TextScorer):
    metrics = ("brevity", "fits")
    is_graded = True
    needs_answer = False
    inputs = {"most": "{{ most }}"}

    def prepare(self, reference):
        if reference.inputs["most"] < 1:
            raise UnusableRowError("no reply is that short; give 1 or more", "scorer.inputs.most")
        return reference

    def grade(self, output, reference):
        words = len(output.split())
        if not words:
            return self.unparsed()
        share = min(1, reference.inputs["most"] / words)
        return Grade(str(words), {"brevity": share, "fits": share == 1}, {"unit": "words"})


class Constant(TextScorer):
    needs_answer = False

    def grade(self, output, reference):
        value = self.settings.options["value"]
        return Grade(output, {"accuracy": float(value) if value == "nan" else value})


class Broken(TextScorer):
    needs_answer = False

    def grade(self, output, reference):
        raise ZeroDivisionError


class Stopping(TextScorer):
    needs_answer = False

    def grade(self, output, reference):
        return Grade(next(iter(output.split())), {"accuracy": 1})


class Numeric(TextScorer):
    metrics = ("accuracy", "share", "half")
    needs_answer = False

    def grade(self, output, reference):
        import numpy

        words = numpy.array([len(output.split())])
        scores = {"accuracy": words[0] == 2, "share": numpy.float32(words[0] / 4), "half": numpy.int64(1) / 2}
        return Grade(output, scores, {"words": words})
"""
ENTRY_POINTS = """
[evalfleet.scorers]
brevity = house_scorers:Brevity
constant = house_scorers:Constant
broken = house_scorers:Broken
stopping = house_scorers:Stopping
numeric = house_scorers:Numeric
missing = house_scorers:Missing
stranger = builtins:str
"""


@pytest.fixture
def stages(tmp_path, monkeypatch):
    info = tmp_path / "site/house_scorers-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: house-scorers\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    (info.parent / "house_scorers.py").write_text(MODULE)
    monkeypatch.syspath_prepend(info.parent)
    replies = ["one two", "one two three four", " "]
    write_jsonl(tmp_path / "quiz.jsonl", [{"reply": reply, "most": 2, "other": 4} for reply in replies])
    yield Stages(tmp_path)
    sys.modules.pop("house_scorers", None)


@pytest.fixture
def run(stages, endpoint):
    endpoint.script = lambda body: body["messages"][0]["content"].removeprefix("Say:")

    def run(name, metrics=None, **settings):
        dataset = {"name": "quiz", "path": "quiz.jsonl", "prompt": "Say:{{ reply }}", "metrics": metrics}
        scorer = {"type": "Custom", "name": name} | settings
        summary = stages.run(models=[served(endpoint.url)], datasets=[dataset | {"scorer": scorer}])
        return [(score.metric, round(score.value, 1)) for score in summary.scores]

    return run


def test_another_packages_scorer_gives_its_own_metrics(run, stages):
    assert run("brevity") == [("brevity", 50), ("fits", 33.3)]
    assert [row["outcome"] for row in stages.rows()] == ["scored", "scored", "unparsed"]
    assert stages.rows()[1]["details"] == {"unit": "words"}


def test_other_inputs_and_metrics_grade_the_stored_answers_again(run, endpoint):
    run("brevity")
    assert run("brevity", metrics=["fits"], inputs={"most": "{{ other }}"}) == [("fits", 66.7)]
    assert len(endpoint.requests) == 3


def test_options_reach_the_scorer(run):
    assert [run("constant", options={"value": value}) for value in (1, 0)] == [
        [("accuracy", 100)],
        [("accuracy", 0)],
    ]


@pytest.mark.parametrize("value", [85, -0.1, "nan", "1", None])
def test_a_value_outside_0_to_1_fails_the_task_and_leaves_no_score(run, stages, value):
    with pytest.raises(PermanentError, match=r"Constant gave accuracy .+ on row 0; it must be from 0 to 1"):
        run("constant", options={"value": value})
    assert not list(stages.directory.glob("results/*/*.json"))


def test_an_exception_is_no_wrong_answer(run, stages):
    with pytest.raises(ZeroDivisionError):
        run("broken")
    assert not list(stages.directory.glob("results/*/*.json"))


def test_a_stop_iteration_is_not_the_end_of_the_rows(run, stages):
    with pytest.raises(RuntimeError, match="StopIteration"):
        run("stopping")
    assert stages.summarize().scores[0].value is None


def test_numpys_numbers_are_taken(run, stages):
    assert run("numeric") == [("accuracy", 33.3), ("share", 50), ("half", 50)]
    assert stages.rows()[0]["details"] == {"words": [2]}


def test_the_counts_beside_a_score_are_those_of_its_metric(run, stages):
    run("numeric")
    counts = [(score.outcomes["correct"], score.outcomes["wrong"]) for score in stages.summarize().scores]
    assert counts == [(1, 2), (1, 2), (0, 3)]


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("brief", {}, r"no installed package has a scorer brief \(there are: brevity, "),
        ("missing", {}, "house_scorers:Missing cannot be loaded"),
        ("stranger", {}, "builtins:str must be a subclass of TextScorer"),
        ("brevity", {"inputs": {"least": "1"}}, "scorer.inputs: 'least' is unknown; use 'most'"),
        ("brevity", {"inputs": {"most": "{{ 0 }}"}}, "line 1: scorer.inputs.most: no reply is that short"),
    ],
)
def test_a_fault_is_found_before_any_model_is_asked(run, endpoint, name, settings, message):
    with pytest.raises(InvalidInputError, match=message):
        run(name, **settings)
    assert not endpoint.requests


@pytest.mark.parametrize(("volume", "consent"), [(".", True), ("elsewhere", False)])
def test_a_scorer_that_lies_on_the_volume_needs_the_administrators_consent(stages, tmp_path, volume, consent):
    def open_under(volume, consent):
        limits = Confinement(directories=[str(tmp_path / volume)], may_run_remote_code=consent)
        confinement.confine(limits)
        return open_scorer(Scorer(type="Custom", name="brevity"))

    with pytest.raises(InvalidInputError, match=r"where runs may write.*allowRemoteCode"):
        open_under(".", False)
    assert "house_scorers" not in sys.modules
    assert open_under(volume, consent).metrics == ("brevity", "fits")


def test_a_scorer_named_by_its_file_has_its_source_in_the_version(run, stages, endpoint, tmp_path):
    (tmp_path / "own.py").write_text(MODULE)
    assert run("own.py:Brevity") == [("brevity", 50), ("fits", 33.3)]
    before = stages.summarize().scores[0].version

    (tmp_path / "own.py").write_text(MODULE.replace("share == 1", "share > 0"))
    assert stages.summarize().scores[0].version == before
    assert run("own.py:Brevity") == [("brevity", 50), ("fits", 66.7)]
    assert stages.summarize().scores[0].version != before
    assert len(endpoint.requests) == 3


def test_the_version_covers_what_a_scorers_file_imports(run, stages, tmp_path):
    (tmp_path / "own.py").write_text("from house_scorers import Brevity\n")
    run("own.py:Brevity")
    before = stages.summarize().scores[0].version
    (tmp_path / "site/house_scorers.py").write_text(MODULE + "# edited\n")
    run("own.py:Brevity")
    assert stages.summarize().scores[0].version != before


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("class Own: ...\n", "own.py: scorer.name: own.py:Own must be a subclass of TextScorer"),
        (
            "from house_scorers import Broken\nclass Own(Broken):\n def __init__(self, _):\n  {}[1]\n",
            "own.py, line 4: scorer.name: creating Own raised KeyError: 1",
        ),
    ],
)
def test_a_faulty_file_is_found_before_any_model_is_asked(run, endpoint, tmp_path, source, message):
    (tmp_path / "own.py").write_text(source)
    with pytest.raises(InvalidInputError, match=message):
        run("own.py:Own")
    assert not endpoint.requests
