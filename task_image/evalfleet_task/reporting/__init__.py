"""What a task tells while it works: its state records and its log."""
