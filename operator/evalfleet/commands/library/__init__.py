"""`evalfleet.run` and `evalfleet.load`: a run from Python, and its scores and rows as tables."""
