"""From a manifest's ConfigMap to the Plan task's rows, in a pod and under `evalfleet run`."""

import base64
import re
from datetime import UTC, datetime
from pathlib import PurePosixPath

import pytest
import yaml

from evalfleet.commands.run.config_maps import read_files, write_files
from evalfleet.commands.run.launch import new_run
from evalfleet.control.controllers.launches import next_launch
from evalfleet.control.controllers.site import Site
from evalfleet.control.controllers.task_maker import TaskMaker
from evalfleet.control.manifest import read_manifest
from evalfleet.control.runners.kubernetes.pod_status import in_plain_words
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.evalrun import EvalRunSpec
from evalfleet_task import user_code
from evalfleet_task.datasets import Definition, load_dataset
from evalfleet_task.datasets.files import config_maps
from support.local import Project
from support.manifests import doubling, doubling_rows, manifest, served
from support.row_files import as_workbook, write_folder
from support.world import World, job_of

NOWHERE = "http://127.0.0.1:9/v1"
ROWS = {"path": None, "configMap": {"name": "rows", "key": "quiz.csv"}}


def config_map(name="rows", **fields):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}} | fields


def from_key(name, key):
    return doubling(name, path=None, configMap={"name": "rows", "key": key})


@pytest.fixture(autouse=True)
def _forget_the_task():
    yield
    config_maps.look_beside(None, on_bridge=False)


async def test_the_plan_pod_alone_mounts_it_where_the_task_looks(load, refusal, tmp_path):
    datasets = [from_key("one", "quiz.csv"), from_key("two", "more.csv")]
    world = await World(models=[served(NOWHERE)], datasets=datasets).plan()
    await world.finish()
    plan, *others = (job_of(task)["spec"]["template"]["spec"] for task in world.tasks())
    assert {task.spec.stage for task in world.tasks()[1:]} == {"Infer", "Eval", "Summarize"}
    assert not any("configMap" in volume for pod in others for volume in pod["volumes"])
    (volume,) = [volume for volume in plan["volumes"] if volume.get("configMap") == {"name": "rows"}]
    (container,) = plan["containers"]
    (mount,) = [mount["mountPath"] for mount in container["volumeMounts"] if mount["name"] == volume["name"]]

    # As the kubelet lays it out.
    folder = write_folder(
        tmp_path / PurePosixPath(mount).relative_to("/"), {"..data/quiz.csv": b"q,a\nx,1\n"}
    )
    (folder / "quiz.csv").symlink_to("..data/quiz.csv")
    config_maps.look_beside(tmp_path / container["command"][1].lstrip("/"), on_bridge=False)
    assert load(None, **ROWS)[0].origin == "rows/quiz.csv, line 2"
    message = refusal(None, path=None, configMap={"name": "rows", "key": "more.csv"})
    assert "the ConfigMap has no key 'more.csv', only 'quiz.csv'" in message


def test_the_plan_pod_mounts_the_config_map_of_a_python_file():
    dataset = {"name": "quiz", "path": "quiz.csv", "program": "own.py:ask", "code": {"configMap": "evals"}}
    spec = EvalRunSpec.model_validate(
        {"models": [served(NOWHERE)], "datasets": [dataset], "storage": {"claimName": "evals"}}
    )
    run = new_run("quiz", spec)
    maker = TaskMaker(run, spec, next_launch(run, datetime.now(UTC)).launch, Site("Kubernetes"))
    volumes = job_of(maker.plan_task())["spec"]["template"]["spec"]["volumes"]
    assert [volume["configMap"] for volume in volumes if "configMap" in volume] == [{"name": "evals"}]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"program": "own.py:ask"}, "rows/own.py"),
        ({"program": "own.py:ask", "code": {"configMap": "evals"}}, "evals/own.py"),
        ({"program": "other.py:ask"}, "other.py"),
    ],
)
def test_a_program_is_found_in_the_named_config_map_then_in_that_of_the_rows(tmp_path, fields, expected):
    def source(place):
        return f"def ask(row):\n    return {place!r}\n"

    documents = [
        manifest(models=[served(NOWHERE)], datasets=[{"name": "quiz", **ROWS, **fields}]),
        config_map(data={"quiz.csv": "q,a\nx,1\n", "own.py": source("rows/own.py")}),
        config_map("evals", data={"own.py": source("evals/own.py")}),
    ]
    (tmp_path / "run.yaml").write_text(yaml.safe_dump_all(documents))
    for name in ("own.py", "other.py"):
        (tmp_path / name).write_text(source(name))
    spec = read_manifest(tmp_path / "run.yaml")[1]
    write_files(read_files(tmp_path / "run.yaml", spec), tmp_path)
    config_maps.look_beside(tmp_path / "attempt/task.json", on_bridge=False)

    function = user_code.program_function(load_dataset(Definition(spec.datasets[0]), tmp_path, 0).dataset)
    assert function({}) == function.__code__.co_filename == expected


def test_a_pod_that_waits_for_it_says_so():
    event = 'MountVolume.SetUp failed for volume "evalfleet-rows-0" : configmap "rows" not found'
    assert in_plain_words("FailedMount", event) == f"a ConfigMap that it needs is missing: {event}"


def test_a_schedulers_job_finds_it_and_a_bridges_is_refused(load, refusal, tmp_path):
    assert "only the operator and `evalfleet run` hand a ConfigMap" in refusal(None, **ROWS)
    write_files({"rows/quiz.csv": b"q,a\nx,1\n"}, tmp_path)
    config_maps.look_beside(tmp_path / "namespace/attempt/task.json", on_bridge=False)
    assert load(None, **ROWS)[0].prompt == "x"
    config_maps.look_beside(tmp_path / "namespace/attempt/task.json", on_bridge=True)
    assert "a task on a bridge cannot read a ConfigMap; put the file" in refusal(None, **ROWS)


@pytest.mark.parametrize(
    ("documents", "expected"),
    [
        ([config_map("other")], "this file has no ConfigMap named rows"),
        ([config_map(), config_map()], "this file has 2 ConfigMaps named rows"),
        ([config_map(data={"b.csv": ""})], "no key 'a.csv' of the ConfigMap rows; use one of 'b.csv'"),
        ([config_map(data={"a.csv": [{"q": 1}]})], "is not text"),
        ([config_map(binaryData={"a.csv": "q,a"})], "is not base64"),
        ([config_map(data={"a.csv": ""}, binaryData={"a.csv": ""})], "in both data and binaryData"),
    ],
)
def test_a_manifest_without_the_file_is_refused(tmp_path, documents, expected):
    file = tmp_path / "run.yaml"
    run = manifest(models=[served(NOWHERE)], datasets=[from_key("quiz", "a.csv")])
    file.write_text(yaml.safe_dump_all([run, *documents]))
    with pytest.raises(
        InvalidInputError, match=f"run.yaml: dataset quiz: configMap: .*{re.escape(expected)}"
    ):
        read_files(file, read_manifest(file)[1])


@pytest.mark.slow
def test_evalfleet_run_takes_it_from_the_manifests_file(tmp_path, endpoint):
    sheet = base64.encodebytes(as_workbook([{"number": n, "twice": 2 * n} for n in range(8)])).decode()
    rows = config_map(data={"job.json": doubling_rows(4)}, binaryData={"quiz.xlsx": sheet})
    datasets = [from_key("text", "job.json"), from_key("sheet", "quiz.xlsx")]
    project = Project(tmp_path)
    project.file.write_text(
        yaml.safe_dump_all([rows, manifest(models=[served(endpoint.url)], datasets=datasets)])
    )

    assert [pair["requests"] for pair in project.run("--dry-run").summary["plan"]["pairs"]] == [4, 8]
    assert list(tmp_path.iterdir()) == [project.file]
    assert [(score["rows"], score["value"]) for score in project.run().summary["scores"]] == [
        (4, 75),
        (8, 75),
    ]
