"""The files of lm-evaluation-harness, for any experiment. The harness need not be installed.

`entries` says which tasks and groups a model's scores become. `results` and `samples` have the two formats,
`files` writes them in the harness's layout, and `table` is what the harness prints.
"""
