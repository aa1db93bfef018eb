"""What people run: the `evalfleet` command and `kubectl board`."""
