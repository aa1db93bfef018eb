"""What a release leaves for its successors to open. `make freeze` writes it to tests/compatibility."""

import asyncio
import json
import shutil
import tempfile
from pathlib import Path

from evalfleet.control.runners.base import Attempt
from evalfleet_api import __version__
from support.documented import pieces_of_yaml
from support.endpoint import Endpoint, question_of, refusal
from support.judging import model_or_judge
from support.local import Project
from support.manifests import doubling, served
from support.shared import REPOSITORY
from support.surface import promised, surface
from support.tiny_models import tiny_model
from support.world import World, local_model

RELEASES = REPOSITORY / "tests/compatibility"
# The row that the experiment `partial` has no answer for.
UNANSWERED = "Double 2"


def served_spec(url):
    sampled = {"repeats": 2, "passAtK": [2], "generation": {"temperature": 0.5}}
    return {
        "models": [
            served(url, revision="1", retries=0),
            # With no revision, its keys hold the experiment's id.
            served(url, "unpinned", retries=0),
        ],
        "judges": [served(url, "judge", revision="1")],
        "datasets": [
            doubling(fewShot={"count": 1, "pick": "Random"}, **sampled),
            doubling("judged", path="quiz.jsonl", scorer={"type": "Judge", "judge": "judge"}),
        ],
        "eval": {"partitioner": {"type": "Naive", "n": 2}},
        "summaryGroups": [{"name": "both", "members": ["quiz", "judged"]}],
        "storage": {"workDir": "work"},
    }


def local_spec():
    ranked = {"method": "LogLikelihood", "choices": ["{{ twice }}", "none"], "answer": "A"}
    return {
        "models": [{"name": "tiny", "huggingFace": {"path": "model"}, "generation": {"maxTokens": 4}}],
        "datasets": [doubling(), {"name": "ranked", "path": "quiz.jsonl", "prompt": "{{ number }}"} | ranked],
        "storage": {"workDir": "work"},
    }


def write_project(folder):
    project = Project(folder)
    project.quiz(4)
    tiny_model(folder / "model", hidden_size=8, num_hidden_layers=1, intermediate_size=8, head_dim=2)
    project.write(**local_spec())
    project.run("-r", "local")
    project.file.rename(folder / "local.yaml")
    with Endpoint(model_or_judge) as endpoint:
        project.write(**served_spec(endpoint.url))
        project.run("-r", "whole", "--station-path", folder / "station", "--station-create")
        endpoint.script = lambda body: (
            refusal(500) if question_of(body) == UNANSWERED else model_or_judge(body)
        )
        spec = served_spec(endpoint.url)
        project.write(**spec | {"models": spec["models"][:1]})
        project.run("-r", "partial", expect=1)
        project.write(**spec)
    # As a kill leaves it.
    with next(folder.glob("work/partial/predictions/served/quiz/*.jsonl")).open("a") as segment:
        segment.write('{"formatVersion":1,"key":"')
    trim(folder)


def trim(folder):
    """Of what no later launch reads, and of the names of this machine."""
    for experiment in ("local", "partial"):
        shutil.rmtree(folder / "work" / experiment / "attempts")
    for pattern in ("work/*/.lock", "work/*/attempts/*/console.out", "work/*/attempts/*/state*"):
        for path in folder.glob(pattern):
            path.unlink()
    for path in (*folder.rglob("*.json"), *folder.rglob("*.out")):
        path.write_bytes(path.read_bytes().replace(bytes(folder), b"/evals"))


async def resources_in_mid_run():
    world = await World(
        models=[local_model(gpus=1)], infer={"partitioner": {"type": "NumWorker", "numWorker": 2}}
    ).plan()
    await world.end(world.tasks("Infer")[0])
    return {
        "run": world.resources.current.dump(),
        "tasks": [task.dump() for task in world.tasks()],
        "jobs": [Attempt.current(task).name for task in world.tasks(phase="Running")],
    }


def freeze():
    release = RELEASES / __version__
    if release.exists():
        raise SystemExit(f"{release} exists, and what was released never changes; raise the version first")
    with tempfile.TemporaryDirectory(prefix="sample-") as folder:
        write_project(Path(folder))
        shutil.copytree(folder, release / "project")
    (release / "resources.json").write_text(json.dumps(asyncio.run(resources_in_mid_run()), indent=1) + "\n")
    (release / "documented.json").write_text(json.dumps(pieces_of_yaml(), indent=1) + "\n")
    (release / "surface.txt").write_text("\n".join(promised(surface())) + "\n")


if __name__ == "__main__":
    freeze()
