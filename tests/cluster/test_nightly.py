"""The nightly example. Its script runs on this machine, with its own account's rights."""

import json

import yaml

from support.cluster import run
from support.manifests import doubling, served
from support.shared import REPOSITORY

EXAMPLE = REPOSITORY / "examples/nightly"


def kubeconfig_of(space, account):
    config = json.loads(space.kubectl("config", "view", "--minify", "--flatten", "--output=json").stdout)
    config["users"][0]["user"] = {"token": space.kubectl("create", "token", account).stdout.strip()}
    config["contexts"][0]["context"]["namespace"] = space.name
    return json.dumps(config)


def test_the_cronjobs_script_passes_the_first_night_and_fails_on_a_drop(space, endpoint, tmp_path):
    # Pod Security only warns of a CronJob whose pods it would refuse.
    space.cluster.kubectl("label", "namespace", space.name, "pod-security.kubernetes.io/warn=restricted")
    assert "PodSecurity" not in space.apply((EXAMPLE / "cronjob.yaml").read_text()).stderr
    space.kubectl("patch", "cronjob/nightly", "--patch", '{"spec": {"suspend": true}}')
    (container,) = space.get("cronjob", "nightly")["spec"]["jobTemplate"]["spec"]["template"]["spec"][
        "containers"
    ]
    kubeconfig, file = tmp_path / "kubeconfig", tmp_path / "run.yaml"
    kubeconfig.write_text(kubeconfig_of(space, "nightly"))
    manifest = yaml.safe_load((EXAMPLE / "run.yaml").read_text())
    seen = set()

    def night(code, model):
        manifest["spec"] |= {
            "models": [model],
            "datasets": [doubling()],
            "summaryGroups": [{"name": "all", "members": ["quiz"]}],
            "gates": [{"dataset": "all", "maxDrop": 2, "baseline": {"experiment": "LastPassed"}}],
        }
        file.write_text(yaml.safe_dump(manifest))
        env = space.cluster.env | {"KUBECONFIG": str(kubeconfig), "MANIFEST": str(file)}
        result = run(container["command"], env=env, check=False, timeout=300)
        assert result.returncode == code, result.stdout + result.stderr
        (new,) = [item for item in space.get("evalruns")["items"] if item["metadata"]["name"] not in seen]
        seen.add(new["metadata"]["name"])
        assert new["status"]["message"] in result.stdout
        return new["status"], {item["type"]: item["status"] for item in new["status"]["conditions"]}

    first, conditions = night(0, served(endpoint.url))
    assert conditions == {"Succeeded": "True", "Finished": "True", "GatesPassed": "True", "Ready": "True"}

    # The reply is cut before its number, so the same dataset now scores nothing.
    second, conditions = night(3, served(endpoint.url, generation={"stop": [" is"]}))
    assert conditions == {
        "Succeeded": "True",
        "Finished": "True",
        "GatesPassed": "False",
        "Ready": "False",
        "Stalled": "True",
    }
    (gate,) = second["gates"]
    assert (gate["value"], gate["baselineValue"], gate["baselineExperiment"]) == (0, 75, first["experiment"])
    assert "1 of 1 gate failed" in second["message"]
