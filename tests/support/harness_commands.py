"""Runs command lines of lm-evaluation-harness in one process. Each argument is a JSON list of flags."""

import json
import sys
from functools import partialmethod

from lm_eval.__main__ import cli_evaluate
from lm_eval.tasks import TaskManager

# The tests bring their own tasks, and the harness takes many seconds to index those that it comes with.
TaskManager.__init__ = partialmethod(TaskManager.__init__, include_defaults=False)
for flags in sys.argv[1:]:
    sys.argv = ["lm-eval", *json.loads(flags)]
    cli_evaluate()
