"""What a run may not do through a bridge."""

import json
from contextlib import nullcontext

import pytest
import yaml

from evalfleet.control.bridge.admission import admit, settings_refusal
from evalfleet.control.bridge.config import read_config
from evalfleet.control.schedulers.site import Schedulers
from evalfleet_api.errors import InvalidInputError, RunRefusedError
from evalfleet_api.evaltask import EvalTask, TaskRunner
from evalfleet_api.schedulers import RunnerSettings
from evalfleet_store import confinement
from support.manifests import doubling, doubling_rows, launched, served
from support.shared import REPOSITORY
from support.stages import Stages

SLURM = {
    "defaults": {"partition": "gpu", "time": 30},
    "allow": {"partition": ["long"], "account": [42, None], "time": [60]},
}
RJOB = {"allow": {"mount": ["/a", "/b"], "env": ["HF_HOME=/cache"], "image": "Any"}}


@pytest.fixture
def configure(tmp_path):
    root = tmp_path / "root"
    root.mkdir()
    (root / "kubeconfig").write_text(doubling_rows(2))

    def configure(**fields):
        usual = {"name": "a", "root": ".", "namespaces": ["n"], "kubeconfig": "kubeconfig"}
        runners = {"slurm": SLURM, "rjob": RJOB, "dlc": {}, "volc": {}}
        (root / "bridge.yaml").write_text(yaml.safe_dump(usual | {"runners": runners} | fields))
        return read_config(root / "bridge.yaml")

    return configure


def refusal(config, kind, **settings):
    runner = TaskRunner(type=kind, retry=0, worker_pools={}, settings={kind.lower(): settings})
    return settings_refusal(config.runners, runner)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("Slurm", {"partition": "gpu", "account": 42, "memory": "9G", "time": 60}),
        ("Slurm", {"partition": "long"}),
        ("RJOB", {"mount": "/b", "env": {"HF_HOME": "/cache"}, "image": "mine", "taskId": "x"}),
    ],
)
def test_a_run_may_choose_what_the_file_lists_and_what_is_harmless(configure, kind, settings):
    assert refusal(configure(), kind, **settings) is None


@pytest.mark.parametrize(
    ("kind", "field", "value"),
    [
        *[("Slurm", field, "x") for field in ("partition", "account", "qos", "quotatype", "time")],
        *[("Slurm", field, "x") for field in ("pythonEnvPath", "bashrcPath", "condaEnvName")],
        ("Slurm", "extraEnvs", ["LD_PRELOAD=x"]),
        ("Slurm", "extraArgs", ["--wrap=x"]),
        *[("DLC", field, "x") for field in ("workerImage", "dlcConfigPath", "workspaceId", "resourceId")],
        ("DLC", "dataSources", ["d-1"]),
        ("VOLC", "volcanoConfigPath", "x"),
        ("VOLC", "flavors", [{"gpus": 0, "flavor": "dear"}]),
        ("RJOB", "mount", ["/a", "/"]),
        ("RJOB", "env", {"HF_HOME": "/cache", "PYTHONPATH": "."}),
        ("RJOB", "hostNetwork", True),
        ("RJOB", "replicas", 1000),
    ],
)
def test_all_else_is_refused_by_name(configure, kind, field, value):
    assert f"may not set {kind.lower()}.{field} " in refusal(configure(), kind, **{field: value})


def test_leaving_a_setting_out_is_no_way_round_its_list(configure):
    config = configure(runners={"slurm": {"allow": {"time": [60], "bashrcPath": ["/etc/profile"]}}})
    assert refusal(config, "Slurm") == "a run must set slurm.time; choose from 60"
    assert refusal(config, "Slurm", time=60) is None


def test_a_refusal_gives_away_no_variables_value(configure):
    assert "/cache" not in refusal(configure(), "RJOB", env={"HF_HOME": "guess"})


@pytest.mark.parametrize(
    ("field", "usual", "asked", "expected"),
    [
        ("extraArgs", ["--a", "1"], [], ["--a", "1"]),
        ("extraArgs", ["--a", "1"], ["--a", "1"], ["--a", "1"]),
        ("extraArgs", ["--a", "1"], ["--b", "1"], ["--a", "1", "--b", "1"]),
        ("mount", ["/a"], ["/b", "/a"], ["/a", "/b"]),
        ("env", {"A": "1"}, {"B": "2"}, {"A": "1", "B": "2"}),
    ],
)
def test_a_run_adds_to_the_bridges_lists_and_takes_nothing_out(configure, field, usual, asked, expected):
    schedulers = Schedulers(configure(runners={"rjob": {"defaults": {field: usual}}}).runners)
    assert schedulers.layered("RJOB", RunnerSettings(rjob={field: asked})).rjob.dump() == {field: expected}


def test_a_runner_that_is_not_offered_is_refused(configure):
    assert "does not offer the runner Local, only slurm" in refusal(configure(), "Local")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"runners": {}}, "offer at least one"),
        ({"runners": {"slurm": {"allow": {"partitions": ["a"]}}}}, "allow.partitions: unknown setting"),
        ({"runners": {"slurm": {"defaults": {"partiton": "a"}}}}, "did you mean partition"),
        ({"root": "absent"}, "root: .* is not a folder"),
        ({"namespaces": "n"}, "namespaces"),
    ],
)
def test_a_mistake_in_the_file_is_named(configure, fields, words):
    with pytest.raises(InvalidInputError, match=f"bridge.yaml: .*{words}"):
        configure(**fields)


def test_the_example_file_is_valid(configure):
    example = yaml.safe_load((REPOSITORY / "examples/bridge/bridge.yaml").read_text())
    assert configure(**example | {"root": ".", "kubeconfig": "kubeconfig"}).runners.slurm.defaults.partition


class Confined(Stages):
    def file(self, stage, **fields):
        return super().file(stage, confinement=self.limits, **fields)


@pytest.fixture
def confined(configure, tmp_path, endpoint):
    for folder in ("outside", "lent", "root/.evalfleet"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "quiz.jsonl").write_text(doubling_rows(4))
    config = configure(directories=["../lent"], apiKeys={"LENT_KEY": [endpoint.url]})
    stages = Confined(config.root_path)
    stages.limits = config.confinement()
    (stages.root / "quiz.jsonl").write_text(doubling_rows(4))
    (stages.root / "link").symlink_to(tmp_path / "outside")
    yield stages
    confinement.confine(None)


def test_a_task_reaches_the_root_the_listed_folders_and_the_listed_keys(confined, endpoint, monkeypatch):
    monkeypatch.setenv("LENT_KEY", "sesame")
    datasets = [doubling(), doubling("lent", path="../lent/quiz.jsonl")]
    assert confined.run(models=[served(endpoint.url, apiKeyEnv="LENT_KEY")], datasets=datasets).complete
    assert endpoint.headers[0]["Authorization"] == "Bearer sesame"


@pytest.mark.parametrize("way", ["../outside", "link", "{tmp}/outside", ".evalfleet"])
@pytest.mark.parametrize("use", ["dataset", "shots", "model", "adapter", "station"])
def test_no_path_leads_out_or_into_the_bridges_own_files(confined, endpoint, tmp_path, way, use):
    folder = way.format(tmp=tmp_path)
    changes = {
        "dataset": {"datasets": [doubling(path=f"{folder}/quiz.jsonl")]},
        "shots": {"datasets": [doubling(fewShot={"count": 1, "path": f"{folder}/quiz.jsonl"})]},
        "model": {"models": [{"name": "m", "huggingFace": {"path": folder}}]},
        "adapter": {"models": [{"name": "m", "huggingFace": {"path": "lent", "adapter": {"path": folder}}}]},
        "station": {"station": {"path": folder}},
    }
    with pytest.raises(InvalidInputError, match="outside what the bridge offers"):
        confined.plan(**{"models": [served(endpoint.url)], "datasets": [doubling()]} | changes[use])
    assert [path.name for path in (tmp_path / "outside").iterdir()] == ["quiz.jsonl"]


def test_a_link_in_a_model_or_an_experiment_does_not_lead_out(confined, endpoint, tmp_path):
    (confined.root / "model").mkdir()
    (confined.root / "model/config.json").symlink_to(confined.root / "kubeconfig")
    with pytest.raises(InvalidInputError, match=r"config\.json leads outside"):
        confined.plan(models=[{"name": "m", "huggingFace": {"path": "model"}}], datasets=[doubling()])
    confined.plan(models=[served(endpoint.url)], datasets=[doubling()])
    (confined.directory / "predictions").symlink_to(tmp_path / "outside")
    with pytest.raises(InvalidInputError, match="leads outside"):
        confined.infer("served", "quiz")


def test_a_variable_is_sent_nowhere_that_is_not_listed_even_by_a_forged_plan(confined, endpoint, monkeypatch):
    monkeypatch.setenv("LENT_KEY", "sesame")
    for model in (served(endpoint.url, apiKeyEnv="HOME"), served(f"{endpoint.url}/x", apiKeyEnv="LENT_KEY")):
        with pytest.raises(InvalidInputError, match="does not let"):
            confined.plan(models=[model], datasets=[doubling()])
    confined.plan(models=[served(endpoint.url)], datasets=[doubling()])
    (file,) = confined.directory.glob("configs/*/plan.json")
    plan = json.loads(file.read_text())
    plan["spec"]["models"][0]["openAI"]["apiKeyEnv"] = "HOME"
    file.write_text(json.dumps(plan))
    with pytest.raises(InvalidInputError, match="does not let HOME"):
        confined.infer("served", "quiz")
    assert endpoint.requests == []


def test_a_model_brings_no_command_header_or_file_that_the_bridge_has_not_allowed(
    confined, configure, endpoint
):
    model = launched(["touch", "pwned"])
    with pytest.raises(InvalidInputError, match="allowLaunch"):
        confined.plan(models=[model], datasets=[doubling()])
    with pytest.raises(InvalidInputError, match="does not let HOME"):
        confined.plan(models=[served(endpoint.url, headersFromEnv={"X": "HOME"})], datasets=[doubling()])
    with pytest.raises(InvalidInputError, match="leads outside"):
        confined.run(models=[served(endpoint.url, caFile="kubeconfig")], datasets=[doubling()])

    strict, confined.limits = confined.limits, configure(allowLaunch=True).confinement()
    with pytest.raises(InvalidInputError, match="allowRemoteCode"):
        confined.plan(models=[launched(["vllm", "serve", "--trust-remote-code"])], datasets=[doubling()])
    confined.plan(models=[model], datasets=[doubling()])
    confined.limits = strict
    with pytest.raises(InvalidInputError, match="allowLaunch"):
        confined.infer("served", "quiz")
    assert not (confined.root / "pwned").exists()


@pytest.mark.parametrize(
    ("work_dir", "endpoint", "is_admitted"),
    [
        ("s3://evals/team", "https://minio/", True),
        ("s3://evals/team//nightly/", "https://minio", True),
        ("s3://whole/anything", None, True),
        ("s3://evals/team-b", "https://minio", False),
        ("s3://evals/team/../other", "https://minio", False),
        ("s3://evals", "https://minio", False),
        ("s3://evals/team", "https://minio.example", False),
        ("s3://evals/team", None, False),
        ("s3://whole-other/a", None, False),
    ],
)
def test_a_run_keeps_to_the_endpoints_and_prefixes_that_the_file_lists(
    configure, work_dir, endpoint, is_admitted
):
    config = configure(
        s3=[{"endpoint": "https://minio", "prefixes": ["s3://evals/team/"]}, {"prefixes": ["s3://whole"]}]
    )
    work = {"stage": "Summarize", "run": "r", "plan": "p", "experiment": "e", "workDir": work_dir}
    runner = {"type": "DLC", "bridge": "a", "retry": 0, "workerPools": {}}
    task = EvalTask(metadata={"name": "t"}, spec=work | {"s3": {"endpoint": endpoint}, "runner": runner})
    with nullcontext() if is_admitted else pytest.raises(RunRefusedError, match="can list that under s3"):
        admit(task, config.runners, config.root_path, config.confinement())
