"""What a task reports while it works: its state records and its log."""
