"""Builds a job's shell script. Every value is quoted, so that none can become a command."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from shlex import join, quote

from evalfleet_api.errors import TaskExit
from evalfleet_api.schedulers import JobSettings, RJOBSettings, SchedulerSettings

# Holds the secret values of headers until the job starts.
HEADERS_FILE = "headers.sh"
_OFFLINE = ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_EVALUATE_OFFLINE", "TRANSFORMERS_OFFLINE")

# The task runs in the background, since bash holds back a trap for as long as a command is in the foreground.
_BODY = """\
mkdir "$folder/started" || { [ -d "$folder/started" ]; exit; }
exec >>"$folder/console.out" 2>&1 </dev/null
# Under another user, as in a container, leave files that the submitter's group can change.
[ -O "$folder" ] || umask 002

work "$@" &
task=$!
trap 'kill -TERM $task 2>/dev/null' TERM INT HUP
(
    # A signal to the whole job must leave this, to kill a task that does not heed it.
    trap '' TERM INT HUP
    until [ -e "$folder/cancel" ]; do kill -0 $task || exit; sleep 1; done
    kill -TERM $task; kill -CONT $task
    for _ in {1..15}; do kill -0 $task || exit; sleep 1; done
    kill -KILL $task
) >/dev/null 2>&1 &

# A trap ends a wait early.
while kill -0 $task 2>/dev/null; do wait $task; done 2>/dev/null
wait $task
code=$?
if [ $code = 0 ] && [ ! -e "$folder/started/task" ]; then
    echo "the job ended before its task began; the file in bashrcPath must not exit, or exec another shell"
    code=$invalid
fi
echo $code >"$folder/.exit" && mv "$folder/.exit" "$folder/exit"
exit $code
"""


def job_script(
    folder: Path,
    root: Path,
    command: Sequence[str],
    settings: SchedulerSettings,
    variables: Mapping[str, str],
) -> str:
    """`command` begins with the submitter's Python, which the settings may replace."""
    python, steps = command[0], [_or_refuse(f"cd {quote(str(root))}", f"the job cannot reach {root}")]
    if isinstance(settings, JobSettings):
        python, more = _environment(settings, python)
        steps += more
    steps += exports({**variables, **variables_of(settings)})
    steps += [
        f'[ ! -e "$folder/{HEADERS_FILE}" ] || source "$folder/{HEADERS_FILE}"',
        f'rm -f "$folder/{HEADERS_FILE}"',
        '[ -z "$SLURM_CPUS_ON_NODE" ] || export OMP_NUM_THREADS="${OMP_NUM_THREADS:-$SLURM_CPUS_ON_NODE}"',
        _or_refuse(f"command -v {quote(python)} >/dev/null", f"the job has no {python}; set pythonEnvPath"),
        ': >"$folder/started/task"',
        f"exec {join([python, *command[1:]])}",
    ]
    work = "".join(f"    {step}\n" for step in steps)
    constants = f"readonly folder={quote(str(folder))} invalid={TaskExit.INVALID:d}"
    return f"#!/bin/bash\n{constants}\nwork() {{\n{work}}}\n{_BODY}"


def exports(variables: Mapping[str, str]) -> list[str]:
    return [f"export {name}={quote(value)}" for name, value in variables.items()]


def variables_of(settings: SchedulerSettings) -> dict[str, str]:
    """The environment variables that the user asked for."""
    if not isinstance(settings, JobSettings):
        return {}
    offline = dict.fromkeys(_OFFLINE, "1") if settings.hf_offline else {}
    pairs = (item.partition("=") for item in settings.extra_envs or ())
    named = settings.env if isinstance(settings, RJOBSettings) else None
    return offline | {name: value for name, _, value in pairs} | (named or {})


def _environment(settings: JobSettings, python: str) -> tuple[str, list[str]]:
    steps = []
    if path := settings.bashrc_path:
        steps += [_or_refuse(f"[ -r {quote(path)} ]", f"the job cannot read bashrcPath {path}")]
        steps += [f"source {quote(path)}", "set +eu"]
    if name := settings.conda_env_name:
        steps += ['[ "$(type -t conda)" != file ] || eval "$(conda shell.bash hook)"']
        words = f"the job cannot activate condaEnvName {name}; set bashrcPath to a file that sets conda up"
        return "python", [*steps, _or_refuse(f"conda activate {quote(name)}", words)]
    if path := settings.python_env_path:
        return f"{path}/bin/python", [*steps, f'export PATH={quote(f"{path}/bin")}:"$PATH"']
    return python, steps


def _or_refuse(step: str, words: str) -> str:
    return f"{step} || {{ printf '%s\\n' {quote(words)}; exit $invalid; }}"
