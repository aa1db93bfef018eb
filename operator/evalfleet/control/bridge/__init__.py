"""The bridge, which runs a cluster's EvalTasks on its own machine or through that machine's scheduler."""
