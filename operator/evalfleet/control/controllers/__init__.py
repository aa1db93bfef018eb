"""The run controller (EvalRun to EvalTasks) and the task controller (EvalTask to attempts).

Both are level-triggered: each pass decides from the resources as they are now, in pure functions,
so a pass may be repeated or cut short at any point.
"""
