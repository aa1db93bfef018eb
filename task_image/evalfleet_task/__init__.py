"""What runs inside a task: datasets, prompts, models, scorers, the answer store and the collector.

Only the names in `tasks.__all__` and `scorers.__all__` are public. Any other may change in any release.
"""
