"""Where EvalRuns and EvalTasks are kept: one interface, over Kubernetes or over this process's memory."""
