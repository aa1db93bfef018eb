"""The command lines of schedulers. Each knows how to ask, and how to read the answer, and nothing else."""
