"""The task's own process: what it may reach, what it can import, and how it is stopped."""
