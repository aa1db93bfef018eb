"""What runs inside a task: datasets, prompts, models, scorers, the answer store and the collector."""
