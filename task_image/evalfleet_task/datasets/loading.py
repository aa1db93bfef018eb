"""A dataset of the manifest, read and checked from its first row to its last."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from evalfleet_api.datasets import Dataset, FewShot
from evalfleet_api.errors import InvalidInputError
from evalfleet_task.datasets import labels, shots
from evalfleet_task.datasets.example import Example, Shot
from evalfleet_task.datasets.filling import Filled, Filler
from evalfleet_task.datasets.formats import read_rows
from evalfleet_task.datasets.labels import Form, Label
from evalfleet_task.datasets.rows import quote, refusal
from evalfleet_task.datasets.sources import Source
from evalfleet_task.scorers import numbers
from evalfleet_task.scorers.letters import LETTERS

# How many rows beyond `limit` may be read to learn how the answers name their choices.
_LOOK_AHEAD = 1000
_GROUPED_OR_DECIMAL = re.compile(r"[^\d.]*+[1-9]\d{0,2}\.\d{3}\D*+")


def load_examples(dataset: Dataset, root: Path, seed: int) -> list[Example]:
    """Raises InvalidInputError with the file, the line, the manifest's field and the remedy."""
    filler = Filler(dataset)
    with closing(read_rows(Source(dataset.path, root, "path"), filler.names)) as rows:
        filled = map(filler.fill, rows)
        questions = list(islice(filled, dataset.limit and min(dataset.limit, sys.maxsize)))
        forms = (dataset.answer_is,) if dataset.answer_is else _forms_of(questions, filled)

    golds = [_gold_of(question, dataset, forms) for question in questions]
    all_shots = _shots_for(questions, dataset, root, seed, forms)
    return [
        Example(
            index=index,
            id=question.id or str(index),
            origin=question.origin,
            system=question.system,
            shots=its_shots,
            prompt=question.prompt,
            choices=question.choices,
            gold=gold,
            gold_choice=gold_choice,
            history=question.history,
        )
        for index, (question, (gold, gold_choice), its_shots) in enumerate(
            zip(questions, golds, all_shots, strict=True)
        )
    ]


def _labels_of(rows: Sequence[Filled]) -> list[Label]:
    return [row.label for row in rows if row.label]


def _forms_of(questions: Sequence[Filled], later_rows: Iterator[Filled]) -> tuple[Form, ...]:
    """A small `limit` must not change what a label means, so later rows are heard where it could."""
    evidence = _labels_of(questions)
    if evidence and not labels.is_settled(evidence):
        # A fault in a row that is not evaluated is no reason to refuse the run.
        with suppress(InvalidInputError):
            for row in islice(later_rows, _LOOK_AHEAD):
                if row.label and row.label.may_name_a_choice:
                    evidence.append(row.label)
    return labels.decide_forms(evidence) if evidence else labels.FORMS


def _gold_of(question: Filled, dataset: Dataset, forms: Sequence[Form]) -> tuple[str, int | None]:
    if question.label:
        index = labels.right_choice(question.label, forms)
        return LETTERS[index], index
    if dataset.effective_scorer.type != "Number":
        return question.answer.strip(), None
    if question.may_group_by_dots and _GROUPED_OR_DECIMAL.fullmatch(question.answer):
        problem = f"in a file with semicolons, the dot in {quote(question.answer)} may mark thousands"
        remedy = "write thousands without a dot, or save the file with commas between the cells"
        raise refusal(question.origin, "answer", f"{problem}; {remedy}")
    number = numbers.read_gold(question.answer)
    if number is None:
        problem = f"the Number scorer cannot read one number in {quote(question.answer)}"
        raise refusal(question.origin, "answer", f"{problem}; write it like 1234.5, or choose another scorer")
    return str(number), None


def _shots_for(
    questions: Sequence[Filled], dataset: Dataset, root: Path, seed: int, forms: tuple[Form, ...]
) -> list[tuple[Shot, ...]]:
    few_shot = dataset.few_shot
    if few_shot is None or few_shot.count == 0:
        return [()] * len(questions)
    source = (
        Source(few_shot.path, root, "fewShot.path") if few_shot.path else Source(dataset.path, root, "path")
    )
    keys = [shots.question_key(question.prompt) for question in questions]
    is_plain = not any(question.history for question in questions)
    if few_shot.path is None and few_shot.answer is None and dataset.limit is None and is_plain:
        # The questions are the whole file, filled in as the examples would be.
        rows = _pool_of(zip(keys, questions, strict=True), few_shot, set(keys))
    else:
        filler = Filler(dataset, as_shots=True)
        with closing(read_rows(source, filler.names)) as file:
            keyed = ((shots.question_key(row.prompt), row) for row in map(filler.fill, file))
            rows = _pool_of(keyed, few_shot, set(keys))
    pool = _to_shots(rows, dataset, forms)

    for question, key in zip(questions, keys, strict=True):
        if (available := len(pool) - (key in pool)) < few_shot.count:
            problem = (
                f"{source.name} has {available} other question(s), too few for {few_shot.count} example(s)"
            )
            raise refusal(
                question.origin,
                "fewShot.count",
                f"{problem}; lower the count, or name a larger file in fewShot.path",
            )
    if few_shot.pick == "Random":
        return list(map(shots.random_shots(pool, few_shot.count, seed), keys))
    return list(map(shots.first_shots(pool, few_shot.count), keys))


def _pool_of(
    rows: Iterable[tuple[bytes, Filled]], few_shot: FewShot, asked: set[bytes]
) -> dict[bytes, Filled]:
    """The rows that may serve as examples, one for each question."""
    pool: dict[bytes, Filled] = {}
    for key, row in rows:
        pool.setdefault(key, row)
        # One more is needed only to stand in for a question that is itself among the first.
        is_enough = len(pool) > few_shot.count or (len(pool) == few_shot.count and asked.isdisjoint(pool))
        if is_enough and few_shot.pick != "Random":
            break
    return pool


def _to_shots(pool: dict[bytes, Filled], dataset: Dataset, forms: tuple[Form, ...]) -> dict[bytes, Shot]:
    pool_labels = _labels_of(list(pool.values()))
    # A few examples say little about their form, so the dataset's holds wherever it fits them.
    if (
        pool_labels
        and not dataset.answer_is
        and (len(forms) > 1 or forms[0] not in labels.fitting_forms(pool_labels))
    ):
        forms = labels.decide_forms(pool_labels)

    def answer(row: Filled) -> str:
        if row.label is None:
            return row.answer
        index = labels.right_choice(row.label, forms)
        return row.choices[index] if dataset.ranks_choices else LETTERS[index]

    return {key: Shot(row.prompt, answer(row)) for key, row in pool.items()}
