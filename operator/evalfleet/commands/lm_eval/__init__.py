"""`evalfleet lm-eval`: a command line of lm-evaluation-harness as an EvalRun.

`command_line` reads the flags as the harness does. `translating` makes a spec of them, with `models` for
--model_args. `workspace` has all that looks at files: the task files, and the experiment to continue.
"""
