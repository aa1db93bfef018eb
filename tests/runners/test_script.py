"""A job's script, run by a real bash."""

import json
import os
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from evalfleet.control.runners.external.script import job_script
from evalfleet_api.schedulers import RJOBSettings, SlurmSettings

SHOW = "import json, os, sys; print(json.dumps([sys.argv[1:], os.getcwd(), dict(os.environ)])); sys.exit(3)"


def run(folder, settings, *arguments, root=None):
    folder.mkdir(exist_ok=True)
    script = job_script(folder, root or folder, [sys.executable, "-ES", "-c", SHOW, *arguments], settings, {})
    (folder / "job.sh").write_bytes(os.fsencode(script))
    code = subprocess.run(["bash", folder / "job.sh"], capture_output=True).returncode
    return code, (folder / "console.out").read_text()


texts = st.text(st.sampled_from("a-'\" $`()\\\n;!#{}%*=é"), min_size=1, max_size=12)


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck))
@given(text=texts)
def test_paths_arguments_and_variables_stay_text(tmp_path_factory, text):
    folder = tmp_path_factory.mktemp("job") / text
    code, console = run(folder, RJOBSettings(env={"ONE": text}, extra_envs=[f"TWO={text}"]), text)
    arguments, directory, env = json.loads(console)
    assert (arguments, directory, env["ONE"], env["TWO"]) == ([text], str(folder), text, text)
    assert (code, (folder / "exit").read_text()) == (3, "3\n")


def test_a_second_copy_of_a_job_does_nothing(tmp_path):
    _, console = run(tmp_path, SlurmSettings())
    assert run(tmp_path, SlurmSettings()) == (0, console)
    assert (tmp_path / "exit").read_text() == "3\n"


def test_both_ways_to_choose_an_environment(tmp_path):
    (tmp_path / "my env/bin").mkdir(parents=True)
    python = tmp_path / "my env/bin/python"
    python.write_text(f'#!/bin/sh\nCHOSEN=yes exec {sys.executable} "$@"\n')
    python.chmod(0o755)
    bashrc = tmp_path / "bashrc"
    bashrc.write_text(f'conda() {{ [ "$1" = activate ] && cd "{tmp_path}/$2" && PATH="$PWD/bin:$PATH"; }}\n')
    by_conda = SlurmSettings(bashrc_path=str(bashrc), conda_env_name="my env")
    for number, chosen in enumerate([SlurmSettings(python_env_path=str(tmp_path / "my env")), by_conda]):
        assert json.loads(run(tmp_path / str(number), chosen)[1])[2]["CHOSEN"] == "yes"


@pytest.mark.parametrize(
    ("chosen", "words"),
    [({"bashrc_path": "/absent"}, "bashrcPath"), ({"conda_env_name": "absent"}, "condaEnvName absent")],
)
def test_an_environment_that_cannot_be_set_up_is_invalid_input(tmp_path, chosen, words):
    code, console = run(tmp_path, SlurmSettings(**chosen))
    assert (code, words in console.splitlines()[-1]) == (2, True)


@pytest.mark.parametrize(("bashrc", "expected"), [("set -eu", 3), ("exit 0", 2), ("exec bash", 2)])
def test_a_bashrc_neither_breaks_the_script_nor_passes_for_the_task(tmp_path, bashrc, expected):
    (tmp_path / "bashrc").write_text(bashrc)
    code, _ = run(tmp_path, SlurmSettings(bashrc_path=str(tmp_path / "bashrc")))
    assert (code, (tmp_path / "exit").read_text()) == (expected, f"{expected}\n")
