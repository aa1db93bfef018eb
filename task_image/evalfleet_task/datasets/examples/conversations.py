"""Rendering what a row asks: one prompt, or a conversation that the user ends."""

from collections.abc import Mapping, Set
from typing import Any

from evalfleet_api.datasets import MAX_MESSAGES, Dataset
from evalfleet_api.text import quote
from evalfleet_task.datasets.examples.example import Turn
from evalfleet_task.templating.rows import CellError, Row, parse_json, refusal
from evalfleet_task.templating.templates import Template

_ROLES = ("system", "user", "assistant")
_SHAPE = 'write a list such as [{"role": "user", "content": "Hello"}]'


class QuestionTemplates:
    """A dataset's `prompt`, `messages` or `messagesFrom`."""

    def __init__(self, dataset: Dataset, file: str, withheld: Set[str]) -> None:
        self.field = (
            "prompt" if dataset.prompt is not None else "messages" if dataset.messages else "messagesFrom"
        )
        self._listed = None
        self._turns = [
            (item.role, Template(item.content, f"messages[{number}].content", file, withheld=withheld))
            for number, item in enumerate(dataset.messages or ())
        ]
        if dataset.prompt is not None:
            self._turns = [("user", Template(dataset.prompt, "prompt", file, withheld=withheld))]
        elif dataset.messages_from is not None:
            self._listed = Template.of_expression(dataset.messages_from, "messagesFrom", file)

    @property
    def templates(self) -> list[Template]:
        return [self._listed] if self._listed else [template for _, template in self._turns]

    def render(self, row: Row, helpers: Mapping[str, Any]) -> tuple[str | None, tuple[Turn, ...], str]:
        """The system message, the earlier turns and the last question."""
        if self._listed:
            turns = _turns_in(self._listed.evaluate(row, helpers), self._listed, row)
        else:
            turns = [Turn(role, template.render(row, helpers)) for role, template in self._turns]
        if turns[-1].role != "user":
            problem = f"the last message is the {turns[-1].role}'s; end with the user's, as in messages[:-1]"
            raise refusal(row.origin, self.field, problem)
        if not turns[-1].content.strip():
            raise self.templates[-1].refusal(row, "the prompt is empty; fill in the row, or remove it")
        system = turns.pop(0).content if turns[0].role == "system" else None
        return system, tuple(turns[:-1]), turns[-1].content


def _turns_in(value: Any, template: Template, row: Row) -> list[Turn]:
    if isinstance(value, str):
        try:
            value = parse_json(value)
        except CellError:
            raise template.refusal(row, f"{quote(value)} is not JSON; {_SHAPE}") from None
    if not isinstance(value, list | tuple) or not 0 < len(value) <= MAX_MESSAGES:
        raise template.refusal(row, f"the value is not a list of 1 to {MAX_MESSAGES} messages; {_SHAPE}")
    turns = []
    for number, item in enumerate(value, 1):
        if (
            not isinstance(item, Mapping)
            or item.get("role") not in _ROLES
            or not isinstance(item.get("content"), str)
        ):
            problem = f"message {number} needs a role ({', '.join(_ROLES)}) and text for its content"
            raise template.refusal(row, f"{problem}; {_SHAPE}")
        # Dropping a tool call or a name would change what the model is asked.
        if more := [str(name) for name, given in item.items() if name not in ("role", "content") and given]:
            raise template.refusal(
                row, f"message {number} has {quote(more[0])}, which cannot be sent; remove it"
            )
        turns.append(Turn(item["role"], template.text_of(item["content"], row)))
    return turns
