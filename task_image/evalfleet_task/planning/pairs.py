"""The lists of one model on one dataset: every row with its keys, and the rows left to ask."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pydantic import JsonValue

from evalfleet_api.datasets import Dataset
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.hashing import digest
from evalfleet_api.models import Generation, Model
from evalfleet_api.reports import Sample
from evalfleet_api.text import count
from evalfleet_store import jsonl
from evalfleet_store.keys import RequestMaker, optional_settings
from evalfleet_store.plans import PlannedRow, Refusal, encode_pending, encode_row
from evalfleet_store.requests import Prompt, Request, prompt_text
from evalfleet_store.storage import Storage
from evalfleet_task.datasets import Example
from evalfleet_task.datasets.examples.example import whole_question
from evalfleet_task.models.base import Prompter
from evalfleet_task.planning.costs import RowCost, row_cost
from evalfleet_task.planning.prompts import Rendered, Renderer, generation_settings, templating

_SAMPLE_LENGTH = 6000


class Line(NamedTuple):
    row: PlannedRow
    # None, and no requests, if the row cannot be asked.
    rendered: Rendered | None = None
    requests: Sequence[Request] = ()


@dataclass
class Asking:
    """How one model is asked one dataset."""

    model: Model
    dataset: Dataset
    prompter: Prompter
    identity: str
    seed: int
    # A benchmark's own settings, which the model's are laid over.
    defaults: Generation | None = None

    def __post_init__(self) -> None:
        layers = (self.defaults, self.model.generation, self.dataset.generation)
        self._generation = None if self.dataset.ranks_choices else generation_settings(layers, self.prompter)
        self._templating = templating(layers, self.prompter)
        output_tokens = self._generation.max_tokens if self._generation else 0
        self._renderer = Renderer(self.dataset, self._templating.applied_to(self.prompter), output_tokens)
        self._shortened = self._too_long = 0
        given = self._generation
        is_greedy = given and (not given.temperature or 1 in (given.top_k, given.min_p))
        if is_greedy and max(self.dataset.pass_at_k or [1]) > 1:
            raise InvalidInputError(
                "passAtK needs answers that differ, and under greedy decoding all are the same; "
                "set generation.temperature, such as 0.8"
            )

    @cached_property
    def settings(self) -> dict[str, JsonValue]:
        """What is part of each key besides the model and the prompt, by its name in the manifest."""
        given = self._generation
        if given is None:
            return {"method": "LogLikelihood"}
        fixed: dict[str, JsonValue] = {"maxTokens": given.max_tokens, "stop": [*sorted(set(given.stop))]}
        sampled = {"topP": given.top_p, "topK": given.top_k, "seed": self.seed} if given.temperature else {}
        fixed |= {"reasoning": given.reasoning, "temperature": given.temperature}
        return {**fixed, **sampled, **optional_settings(given)}

    def lines(self, examples: Sequence[Example]) -> Iterator[Line]:
        maker = RequestMaker(self.identity, self.seed)
        repeats = range(self.dataset.repeats or 1)
        for row in self._renderer.render(examples):
            if not self._renderer.fits(row):
                self._too_long += 1
                why: Refusal = ("rejected", self._why_too_long(row))
                yield from (refused(row.example, row.prompt, why, repeat) for repeat in repeats)
                continue
            self._shortened += row.dropped_shots > 0
            for repeat in repeats:
                requests: list[Request] = (
                    [maker.generation(row.prompt, self._generation, repeat)]
                    if self._generation
                    else [maker.likelihood(context, end) for context, end in row.ranked]
                )
                keys = [request.key for request in requests]
                yield Line(
                    _planned(row.example, row.prompt, keys, None, repeat, row.dropped_shots), row, requests
                )

    def warnings(self) -> Iterator[str]:
        """About the lines that were made."""
        window = f"the window of {self.prompter.window} tokens"
        if (self.dataset.repeats or 1) > 1 and self._generation and not self._generation.temperature:
            yield "at temperature 0 every repeat is the same answer, which is asked once; set a temperature"
        if left_out := self._templating.left_out:
            yield f"it is asked without {', '.join(left_out)}, as it has no chat template that reads that"
        if self._shortened:
            yield f"{count(self._shortened, 'row')} lost few-shot examples, to fit {window}"
        if self._too_long:
            yield f"{count(self._too_long, 'row')} cannot fit {window}, and will not be asked"

    def sample(self, example: Example) -> Sample:
        (row,) = self._renderer.render([example])
        return Sample(
            model=self.model.name,
            dataset=self.dataset.name,
            prompt=_abridged(prompt_text(row.prompt), _SAMPLE_LENGTH),
            continuations=[
                _abridged(end, 200)
                for end in (example.choices if self.dataset.blank else row.continuations)[:26]
            ],
            gold=_abridged(example.gold, 200),
        )

    def _why_too_long(self, row: Rendered) -> str:
        budget = f" and maxTokens is {row.output_tokens}" if row.output_tokens else ""
        window = self.prompter.window
        return f"{row.example.origin} takes {row.tokens} tokens{budget}, but the window holds {window}"


def refused(example: Example, prompt: Prompt, refusal: Refusal, repeat: int) -> Line:
    return Line(_planned(example, prompt, [], refusal, repeat))


class Lists:
    """Writes a pair's two lists as its lines go by, and counts them."""

    def __init__(self, storage: Storage, folder: str, grading: object) -> None:
        """`grading` is what a result depends on besides its rows."""
        self.rows_file = f"{folder}/rows.jsonl.gz"
        self.pending_file = f"{folder}/pending.jsonl.gz"
        self.rows = 0
        self.keys: set[str] = set()
        self.costs: list[RowCost] = []
        self.pending_because: Counter[str] = Counter()
        self.fingerprint = hashlib.sha256(digest(grading).encode())
        self._storage = storage

    def write(
        self, lines: Iterable[Line], why_pending: Callable[[str], str | None], *, by_prefix: bool
    ) -> None:
        """`why_pending` gives None for a key that need not be asked."""
        pending: Iterable[tuple[Rendered, list[Request]]] = self._write_rows(lines, why_pending)
        if by_prefix:
            pending = sorted(pending, key=lambda item: prompt_text(item[0].prompt))
        before = None
        with jsonl.compressed_writer(self._storage, self.pending_file) as write:
            for row, requests in pending:
                write(encode_pending(requests))
                self.costs.append(row_cost(row, before))
                before = row

    def _write_rows(
        self, lines: Iterable[Line], why_pending: Callable[[str], str | None]
    ) -> Iterator[tuple[Rendered, list[Request]]]:
        with jsonl.compressed_writer(self._storage, self.rows_file) as write:
            for line in lines:
                encoded = encode_row(line.row)
                write(encoded)
                self.fingerprint.update(encoded)
                self.keys.update(line.row.keys)
                self.rows += line.row.repeat == 0
                pending = [(request, why) for request in line.requests if (why := why_pending(request.key))]
                self.pending_because.update(why for _, why in pending)
                if line.rendered and pending:
                    yield line.rendered, [request for request, _ in pending]


def _planned(
    example: Example,
    prompt: Prompt,
    keys: list[str],
    refusal: Refusal | None,
    repeat: int,
    dropped_shots: int = 0,
) -> PlannedRow:
    return PlannedRow(
        index=example.index,
        id=example.id,
        prompt=prompt,
        choices=list(example.choices),
        gold=example.gold,
        keys=keys,
        refusal=refusal,
        repeat=repeat,
        subset=example.subset,
        also_right=example.also_right,
        inputs=example.inputs,
        dropped_shots=dropped_shots,
        question=whole_question(example.system, example.history, example.prompt),
    )


def _abridged(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}[... {len(text) - limit:,} more characters ...]{text[-limit // 2 :]}"
