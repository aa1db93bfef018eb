"""The commands that people run: `evalfleet` and `kubectl board`."""
