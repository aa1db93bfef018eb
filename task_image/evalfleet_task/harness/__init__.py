"""lm-evaluation-harness as a library. It gives prompts, filters and metrics, and our engines answer.

`index` finds a name's files, and `loading` builds the tasks in a `workspace`. `definitions` reads their
settings, `checks` refuses what cannot be honoured, `scanning` finds where a task runs a model's code, and
`execution` keeps that in the sandbox.
`questions` has a task's requests, `cells` stores its rows, `grading` calls its filters and functions, and
`metrics` gives each metric a unit. The harness is imported only inside functions, since it is optional and
slow to import.
"""

from importlib.metadata import PackageNotFoundError, version

from evalfleet_api.errors import InvalidInputError
from evalfleet_task.process import extra

# The library has no stable interface, and a task's definition changes between its releases.
VERSION = "0.4.13"


def require_installed() -> None:
    try:
        found = version("lm_eval")
    except PackageNotFoundError:
        found = None
    if found != VERSION:
        raise InvalidInputError(
            f"lmEval needs lm-evaluation-harness {VERSION}{f', and {found} is installed' if found else ''}; "
            f"the `lm-eval` extra installs it: {extra.how_to_install('lm-eval')}"
        )
