"""Storage for EvalRuns and EvalTasks: one interface, implemented by Kubernetes and in memory."""
