"""Extracts the answer from a reply, by rules that all scorers share. It never sees the right answer."""

from evalfleet_task.extraction.edits import Span
from evalfleet_task.extraction.kinds import Kind, Topic, Value
from evalfleet_task.extraction.reader import Reading, read
from evalfleet_task.extraction.reply import Reply

__all__ = ["Kind", "Reading", "Reply", "Span", "Topic", "Value", "read"]
