"""Refusing templates that would ask every row the same question."""

from evalfleet_api.text import listing, quote
from evalfleet_task.datasets.examples.rendering import Rendered, Renderer
from evalfleet_task.templating.rows import Row, fold, refusal

# These template helpers are the same for every row.
_SHARED = frozenset({"letters", "range", "subset"})


class IdenticalPrompts:
    def __init__(self, renderer: Renderer) -> None:
        self._renderer = renderer
        self._used = {"id", *map(fold, renderer.used_names)}
        self._first: tuple[Row, Rendered] | None = None
        self._questions_differ = self._answers_differ = False
        # A text column that varies between rows, and that no template uses.
        self._left_out: str | None = None

    def add(self, row: Row, rendered: Rendered) -> None:
        if self._questions_differ:
            return
        first_row, first = self._first = self._first or (row, rendered)
        self._questions_differ = self._asked(rendered) != self._asked(first)
        self._answers_differ |= rendered.answers != first.answers
        if self._left_out is None:
            varying = (name for name in self._unused(row) if row[name] != first_row.get(name))
            self._left_out = next((name for name in varying if isinstance(row[name], str)), None)

    def require_different_questions(self) -> None:
        if self._first is None:
            return
        row, field = self._first[0], self._renderer.prompt_field
        shown = self._renderer.shown_names - (_SHARED - set(map(fold, row)))
        if not shown and (self._unused(row) or self._answers_differ):
            problem = "it shows no column, so every row would get the same text"
            remedy = f"write {{{{ name }}}} with one of {listing(row)}"
            raise refusal(row.origin, field, f"{problem}; {remedy}")
        if not self._questions_differ and self._answers_differ and self._left_out:
            problem = "every row gets the same text, though their answers differ"
            remedy = f"show the column that tells them apart, such as {quote(self._left_out)}"
            raise refusal(row.origin, field, f"{problem}; {remedy}")

    def _unused(self, row: Row) -> list[str]:
        return [name for name in row if fold(name) not in self._used]

    def _asked(self, row: Rendered) -> object:
        example = row.example
        # Log-likelihood requests score the choices, or the answer if there are none.
        scored = (example.choices or row.answers) if self._renderer.dataset.ranks_choices else ()
        return example.system, example.history, example.prompt, scored
