"""Adapters for schedulers. Each builds its scheduler's commands and parses their output."""
