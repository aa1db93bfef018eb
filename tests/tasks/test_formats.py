"""What a newer release has stored is refused, and never taken for absent or damaged."""

import json
import shutil

import pytest

from evalfleet.commands.fetch import receiver, sender
from evalfleet_api.errors import PermanentError
from evalfleet_store.storage import FileStorage
from support.manifests import doubling, served

RESULT = "results/served/quiz.json"
PLAN = "configs/plan-1/plan.json"
NEWER = '{"formatVersion": 2, "shape": "unheard of"}\n'


def spec(endpoint, **dataset):
    return {"models": [served(endpoint.url)], "datasets": [doubling(**dataset)]}


def refused():
    return pytest.raises(PermanentError, match="newer evalfleet; upgrade")


@pytest.mark.parametrize("changes", [{}, {"system": "Think."}], ids=["answered", "pending"])
@pytest.mark.parametrize("pattern", ["experiment.json", PLAN, "predictions/*/*/*.jsonl", RESULT])
def test_planning_refuses_a_file_of_a_newer_format(stages, endpoint, pattern, changes):
    stages.run(**spec(endpoint))
    (file,) = stages.directory.glob(pattern)
    file.write_text(NEWER)
    with refused():
        stages.plan(**spec(endpoint, **changes))
    assert file.read_text() == NEWER


def test_no_later_task_replaces_or_passes_over_a_result_of_a_newer_format(stages, endpoint):
    stages.run(**spec(endpoint))
    shutil.rmtree(stages.directory / "predictions")
    (stages.directory / RESULT).write_text(NEWER)
    rows = stages.rows()
    for task in (lambda: stages.infer("served", "quiz"), stages.grade, stages.summarize):
        with refused():
            task()
    assert ((stages.directory / RESULT).read_text(), stages.rows()) == (NEWER, rows)


@pytest.mark.parametrize(("part", "more"), [("report", {"formatVersion": 2}), ("spec", {"unheardOf": None})])
def test_a_plan_with_a_newer_part_is_not_called_damaged(stages, endpoint, part, more):
    stages.plan(**spec(endpoint))
    plan = json.loads((stages.directory / PLAN).read_text())
    (stages.directory / PLAN).write_text(json.dumps(plan | {part: plan[part] | more}))
    with refused():
        stages.infer("served", "quiz")


def test_an_experiment_of_a_newer_layout_is_not_fetched_in_part(stages, endpoint, tmp_path):
    stages.plan(**spec(endpoint))
    (stages.directory / "experiment.json").write_text(NEWER)
    with refused():
        receiver.save(sender.files(FileStorage(stages.directory), everything=False), tmp_path / "fetched")


@pytest.mark.parametrize("path", [PLAN, RESULT])
@pytest.mark.parametrize("damage", ["", '{"formatVersion": 1}', '{"formatVersion": null}'])
def test_a_damaged_plan_or_result_does_not_stop_the_next_launch(stages, endpoint, path, damage):
    before = stages.run(**spec(endpoint)).scores
    (stages.directory / path).write_text(damage)
    assert stages.run(**spec(endpoint)).scores == before
