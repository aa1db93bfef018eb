"""From an OpenCompass configuration to an EvalRun. The file is read, and never executed.

`reading` works out what its names hold, `converting` and the modules beside it take what has a place in a
manifest, and whatever nobody took is listed with its line.
"""
