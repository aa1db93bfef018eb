"""Which choice a row's `answer` names.

"2" may be an index or a choice's text, and "A" a letter or a text. One row cannot tell, but a file
names all its answers in one way, so the form is decided over the rows together.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from evalfleet_api.text import listing, quote
from evalfleet_task.scorers.letters import LETTERS, index_of
from evalfleet_task.templating.rows import refusal

Form = Literal["Index", "Letter", "Text"]
FORMS: tuple[Form, ...] = ("Index", "Letter", "Text")

_COUNT_FROM_0 = 'write answer: "{{ name | int - 1 }}" with the name of the column'
# Data frames write whole numbers as 2.0 once a column has had a gap.
_NUMBER = re.compile(r"([0-9]{1,9})(?:\.0)?")
_FULL_WIDTH_LETTERS = {code: code - 0xFEE0 for code in range(0xFF21, 0xFF3B)}
_LETTER = re.compile(
    r"(?:(?i:option|choice) |选项)?\(?([A-Z]{1,2}|[a-z])(?:[.)](?: (?P<text>.+))?)?", re.DOTALL
)


@dataclass(frozen=True, slots=True)
class Label:
    origin: str
    text: str
    # In the order of the file.
    choices: tuple[str, ...]
    # For each choice as the model sees it, its position in the file.
    order: Sequence[int]
    # The label is a JSON integer and the choices are JSON strings, so it cannot be a choice's text.
    is_typed_index: bool
    # The manifest's template computed the label, so it counts from 0 even if the file does not.
    is_computed: bool

    @property
    def number(self) -> int | None:
        found = _NUMBER.fullmatch(self.text)
        return int(found[1]) if found else None

    @property
    def may_name_a_choice(self) -> bool:
        """Whether it names one in some form, which may be an index that counts from 1."""
        return self.number == len(self.choices) or any(map(self.read_as, FORMS))

    def read_as(self, form: Form) -> list[int]:
        """The choices that the label names in this form. Only a text can name several."""
        if form == "Index":
            number = self.number
            return [number] if number is not None and number < len(self.choices) else []
        if form == "Letter":
            found = _LETTER.fullmatch(self.text.translate(_FULL_WIDTH_LETTERS))
            index = index_of(found[1].upper(), len(self.choices)) if found else None
            if found is None or index is None or found["text"] not in (None, self.choices[index].strip()):
                return []
            return [index]
        same = [i for i, choice in enumerate(self.choices) if choice.strip() == self.text]
        folded = self.text.casefold()
        return same or [i for i, choice in enumerate(self.choices) if choice.strip().casefold() == folded]


def fitting_forms(labels: Sequence[Label]) -> tuple[Form, ...]:
    return tuple(form for form in FORMS if all(label.read_as(form) for label in labels))


def is_settled(labels: Sequence[Label]) -> bool:
    """Whether further rows could not change how these are read."""
    forms = fitting_forms(labels)
    return len(forms) == 1 and (forms != ("Index",) or any(label.number == 0 for label in labels))


def may_count_from_1(labels: Sequence[Label]) -> bool:
    has_indexes = any(label.read_as("Index") and not label.is_computed for label in labels)
    return has_indexes and all(label.number != 0 for label in labels)


def decide_forms(labels: Sequence[Label]) -> tuple[Form, ...]:
    """The forms to read the labels in. Where that is more than one, they must agree on each row."""
    forms = fitting_forms(labels)
    if "Index" in forms and all(label.is_typed_index for label in labels):
        forms = ("Index",)
    if forms in ((), ("Index",)):
        _refuse_counting_from_1([label for label in labels if label.number is not None], forms)
    return forms or FORMS


def right_choice(label: Label, forms: Sequence[Form]) -> int:
    """Its position among the choices as the model sees them."""
    readings = [(form, index) for form in forms for index in label.read_as(form)]
    if len({index for _, index in readings}) == 1:
        return label.order.index(readings[0][1])
    count = len(label.choices)
    if not readings:
        ways = {
            "Index": f"an index from 0 to {count - 1}",
            "Letter": f"a letter from A to {LETTERS[count - 1]}",
            "Text": f"the text of one ({listing(label.choices)})",
        }
        problem = f"names none of the {count} choices; give {' or '.join(ways[form] for form in forms)}"
        if "Index" in forms and label.number == count:
            problem += f". If the labels count from 1, {_COUNT_FROM_0}"
    elif {form for form, _ in readings} == {"Text"}:
        problem = "is the text of more than one choice; make them differ, or give an index or a letter"
    else:
        meanings = ", or ".join(f"choice {LETTERS[index]} as {form}" for form, index in readings)
        problem = f"could mean {meanings}; set answerIs to say which"
    raise refusal(label.origin, "answer", f"{quote(label.text)} {problem}")


def _refuse_counting_from_1(numbered: Sequence[Label], forms: Sequence[Form]) -> None:
    numbers = {label.number for label in numbered}
    indexes = [label for label in numbered if label.read_as("Index")]
    if 0 in numbers or not indexes:
        return
    for label in numbered:
        if label.number == len(label.choices):
            problem = (
                f"the labels seem to count from 1: none is 0, and this is {label.text} of as many choices"
            )
            raise refusal(label.origin, "answer", f"{problem}; an index counts from 0, so {_COUNT_FROM_0}")
    # Among mixed forms, a number that is also a choice's text is checked against that.
    if doubtful := [
        label for label in indexes if not label.is_computed and (forms or not label.read_as("Text"))
    ]:
        problem = f"no label is 0, so they may count from 1; if so, {_COUNT_FROM_0}"
        raise refusal(doubtful[0].origin, "answer", f"{problem}, and if not, set answerIs: Index")
