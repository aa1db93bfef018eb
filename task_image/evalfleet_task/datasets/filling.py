"""A dataset's templates, applied to one row."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from evalfleet_api.datasets import MAX_CHOICES, Dataset
from evalfleet_task.datasets.conversations import Conversations
from evalfleet_task.datasets.example import Turn
from evalfleet_task.datasets.labels import Label
from evalfleet_task.datasets.rows import (
    CellError,
    Row,
    TypedList,
    as_text,
    listing,
    parse_json,
    quote,
    refusal,
)
from evalfleet_task.datasets.sources import is_unicode
from evalfleet_task.datasets.templates import Template
from evalfleet_task.scorers.letters import LETTERS

_WITHOUT_CHOICES: Mapping[str, Any] = {"letters": LETTERS}


@dataclass(frozen=True, slots=True)
class Filled:
    origin: str
    id: str | None
    system: str | None
    prompt: str
    choices: tuple[str, ...]
    answer: str
    # How `answer` names one of the choices, where the dataset is graded by choice.
    label: Label | None
    may_group_by_dots: bool
    history: tuple[Turn, ...] = ()


class Filler:
    """Fills in rows as questions, or as the solved examples that go before them."""

    def __init__(self, dataset: Dataset, *, as_shots: bool = False) -> None:
        shots = dataset.few_shot if as_shots else None
        file = shots.path if shots and shots.path else dataset.path
        self._reads_ids = not as_shots
        self._is_graded_by_choice = dataset.effective_scorer.type == "Option"
        self._prompt = Conversations(dataset, file)
        self._system = Template(dataset.system, "system", file) if dataset.system and not as_shots else None
        if shots and shots.answer is not None:
            self._answer = Template(shots.answer, "fewShot.answer", file)
            self._is_graded_by_choice = False
        else:
            self._answer = Template(dataset.answer, "answer", file)
        self._each_choice = [
            Template(text, f"choices[{n}]", file) for n, text in enumerate(dataset.choices or ())
        ]
        self._choice_list = None
        if dataset.choices_from is not None:
            self._choice_list = Template.of_expression(dataset.choices_from, "choicesFrom", file)

    @property
    def names(self) -> set[str]:
        templates = (
            *self._prompt.templates,
            self._system,
            self._answer,
            self._choice_list,
            *self._each_choice,
        )
        return {name for template in templates if template for name in template.names}

    def fill(self, row: Row) -> Filled:
        values = (
            self._listed_choices(self._choice_list, row) if self._choice_list else self._separate_choices(row)
        )
        choices = self._choice_texts(values, row)
        helpers = {"choices": choices, "letters": LETTERS[: len(choices)]} if choices else _WITHOUT_CHOICES

        own_system, history, prompt = self._prompt.fill(row, helpers)
        if history and not self._reads_ids:
            problem = "a conversation of several turns cannot be an example; write the examples into messages"
            raise refusal(row.origin, "fewShot", problem)
        value = self._answer.evaluate(row, helpers)
        answer = self._answer.text_of(value, row)
        if not answer.strip():
            raise self._answer.refusal(row, "the right answer is empty; fill it in, or remove the row")

        label = None
        if self._is_graded_by_choice:
            is_typed_index = type(value) is int and all(isinstance(choice, str) for choice in values)
            label = Label(row.origin, answer.strip(), choices, is_typed_index)
        shared = self._system.render(row, helpers) if self._system else None
        system = "\n\n".join(filter(None, [shared, own_system]))
        row_id = _id_of(row) if self._reads_ids else None
        return Filled(
            row.origin, row_id, system or None, prompt, choices, answer, label, row.may_group_by_dots, history
        )

    def _separate_choices(self, row: Row) -> list[Any]:
        values = [template.evaluate(row, _WITHOUT_CHOICES) for template in self._each_choice]
        while values and _is_blank(values[-1]):
            values.pop()
        return values

    def _listed_choices(self, template: Template, row: Row) -> list[Any]:
        value = template.evaluate(row, _WITHOUT_CHOICES)
        if isinstance(value, str):
            value = _list_in(value, template, row)
            # The other templates must see the list too, or options[0] would be a bracket.
            if template.column and (column := row.column(template.column)):
                row[column] = value
        if not isinstance(value, list | tuple):
            hint = (
                f", such as one of its keys ({listing(map(str, value))})" if isinstance(value, dict) else ""
            )
            raise template.refusal(row, f"the value is not a list; name a list of choices{hint}")
        return list(value)

    def _choice_texts(self, values: list[Any], row: Row) -> tuple[str, ...]:
        if not self._choice_list and not self._each_choice:
            return ()
        if not 2 <= len(values) <= MAX_CHOICES:
            field = "choicesFrom" if self._choice_list else "choices"
            raise refusal(
                row.origin, field, f"the row has {len(values)} choice(s); give it from 2 to {MAX_CHOICES}"
            )
        texts = []
        for index, value in enumerate(values):
            template = self._choice_list or self._each_choice[index]
            if _is_blank(value):
                raise template.refusal(row, f"choice {LETTERS[index]} is empty; fill it in, or remove it")
            texts.append(template.text_of(value, row))
        return tuple(texts)


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _list_in(text: str, template: Template, row: Row) -> TypedList:
    try:
        items = parse_json(text)
    except CellError:
        items = None
    if not isinstance(items, list):
        remedy = 'write the cell as a JSON list, such as ["yes", "no"], or cut it, as in options.split("|")'
        raise template.refusal(row, f"{quote(text)} is text, not a list; {remedy}")
    return TypedList(items, text)


def _id_of(row: Row) -> str | None:
    try:
        column = row.column("id")
        text = "" if column is None else as_text(row[column])
    except CellError:
        return None  # An id only labels a line of the results, so the row's number will do.
    if not is_unicode(text):
        raise refusal(row.origin, "path", r"the id is not valid Unicode; remove the lone surrogate")
    return text.strip() or None
