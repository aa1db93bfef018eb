"""Puts the definition of each of the harness's tasks through Plan's checks, and counts the outcomes.

Each task's file is read, its Python is imported, and its metrics and filters are built. No data is loaded,
nothing is downloaded, and no row is graded.
"""

import logging
import os
import re
import socket
import tempfile
from collections import Counter, defaultdict
from contextlib import redirect_stderr, redirect_stdout, suppress
from io import StringIO
from pathlib import Path
from unittest.mock import Mock, patch

from evalfleet_api.errors import InvalidInputError
from evalfleet_api.scorers import Scorer
from evalfleet_api.summary import format_table
from evalfleet_task.harness import checks, index
from evalfleet_task.harness.execution import Executor
from evalfleet_task.harness.workspace import Workspace

ACCEPTED = "accepted"


class _WouldReadRowsError(Exception):
    pass


def outcome_of(name, file, workspace):
    from lm_eval.api.task import ConfigurableTask
    from lm_eval.tasks._yaml_loader import load_yaml

    class WithoutRows(ConfigurableTask):
        has_no_class = True

        def download(self, *_):
            pass

        def fewshot_docs(self):
            raise _WouldReadRowsError

    try:
        checks.require_runnable(index.own_index().definitions[name], {}, workspace)
        config = {
            key: value for key, value in load_yaml(file).items() if key not in ("tag", "group", "task_list")
        }
        if "class" in config:
            # Its constructor loads the data.
            return ACCEPTED
        task = WithoutRows.__new__(WithoutRows)
        with suppress(_WouldReadRowsError):
            task.__init__(config=config)
        return (
            f"{ACCEPTED}, with allowExecution"
            if checks.confine(task, workspace) or config.get("unsafe_code")
            else ACCEPTED
        )
    except InvalidInputError as error:
        return "refused: " + re.split("[,;]", str(error))[0]
    except (ImportError, LookupError, AssertionError, SystemExit) as error:
        return f"needs a package or a download that is not here ({type(error).__name__})"
    except Exception as error:
        return f"the harness cannot load it ({type(error).__name__})"


def main():
    os.environ["HF_HUB_OFFLINE"] = "1"
    logging.disable(logging.CRITICAL)
    families, outcomes = defaultdict(list), defaultdict(Counter)
    for name, entry in index.own_index().entries.items():
        if entry.kind in ("TASK", "PY_TASK"):
            families[entry.file.partition("/")[0]].append((name, index.tasks_folder() / entry.file))
    with (
        tempfile.TemporaryDirectory() as root,
        patch.object(socket, "getaddrinfo", side_effect=OSError("offline")),
        # A metric from the Hub is fetched as the data is.
        patch("evaluate.load", Mock()),
        redirect_stdout(StringIO()),
        redirect_stderr(StringIO()),
    ):
        for family, tasks in families.items():
            workspace = Workspace(Path(root), [], Executor(Scorer(allow_execution=True)))
            with workspace.entered():
                for name, file in tasks:
                    outcomes[outcome_of(name, file, workspace)][family] += 1
    total = sum(map(len, families.values()))
    table = [
        [
            outcome,
            f"{own.total():,}",
            f"{own.total() / total:.1%}",
            "" if outcome == ACCEPTED else " ".join(own),
        ]
        for outcome, own in sorted(outcomes.items(), key=lambda item: -item[1].total())
    ]
    print(format_table([["outcome", f"of {total:,} tasks", "share", "folders"], *table]))


if __name__ == "__main__":
    main()
