"""A dataset of the manifest, read and checked from its first row to its last."""

from collections import Counter, defaultdict
from collections.abc import Generator, Sequence, Set
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from evalfleet_api.datasets import Dataset, FewShot
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.metrics import by_name
from evalfleet_api.models import Generation
from evalfleet_api.text import count, listing, quote
from evalfleet_api.validation import parse
from evalfleet_task import user_code
from evalfleet_task.datasets.definition import Definition
from evalfleet_task.datasets.examples import columns, labels
from evalfleet_task.datasets.examples.answer_kinds import notes_on_answers
from evalfleet_task.datasets.examples.cells import all_cells
from evalfleet_task.datasets.examples.example import Example
from evalfleet_task.datasets.examples.few_shot import Pools
from evalfleet_task.datasets.examples.identical_prompts import Sameness
from evalfleet_task.datasets.examples.labels import Form
from evalfleet_task.datasets.examples.program_columns import columns_read_in
from evalfleet_task.datasets.examples.references import reference_of
from evalfleet_task.datasets.examples.rendering import Filled, Filler, id_of
from evalfleet_task.datasets.examples.unused_columns import require_nothing_left_out
from evalfleet_task.datasets.files.code import with_code_pinned
from evalfleet_task.datasets.files.locations import Place, place_of
from evalfleet_task.datasets.files.parts import (
    Parts,
    count_whole,
    notes_on_subsets,
    parts_of,
    require_subsets,
    require_whole_benchmark,
)
from evalfleet_task.datasets.formats.readers import read_all
from evalfleet_task.datasets.formats.sources import Source
from evalfleet_task.datasets.unused_files import require_no_file_left_out
from evalfleet_task.scorers.base import BaseScorer, Reference
from evalfleet_task.scorers.kinds import scorer_of
from evalfleet_task.templating.rows import Row
from evalfleet_task.templating.templates import Template

# How many rows beyond `limit` may be read to learn what the columns and the labels mean.
_LOOK_AHEAD = 1000


@dataclass(frozen=True)
class Loaded:
    # With every field that asking and grading need.
    dataset: Dataset
    generation: Generation | None
    scorer: BaseScorer
    # Those to report, with the primary one first.
    metrics: list[str]
    examples: list[Example]
    # What whoever reads the score should know.
    notes: list[str] = field(default_factory=list)
    # The rows of the whole benchmark, folder or file, if the examples are only a part of them.
    whole_rows: int | None = None


def load_dataset(definition: Definition, root: Path, seed: int) -> Loaded:
    """Raises InvalidInputError with the file, the line, the manifest's field and the remedy."""
    place = place_of(definition.dataset, root)
    parts = parts_of(definition, place)
    dataset = with_code_pinned(definition.dataset, root)
    if dataset.program:
        return _load_for_program(definition, _pinned(dataset, place), place, parts, root)
    dataset, has_lists = _made_whole(dataset, parts)
    dataset = _pinned(dataset, place)
    scorer = scorer_of(dataset)
    metrics = _metrics_of(dataset, scorer)
    scorer.require_ready()

    filler = Filler(dataset, scorer, next(iter(parts.values()))[0].name, seed, has_lists=has_lists)
    if not definition.dataset.has_question:
        used = filler.used_names | _names_in(dataset)
        for sources in parts.values():
            require_nothing_left_out(_first_rows(dataset, sources), used, has_choices=dataset.has_choices)
    require_no_file_left_out(dataset, place, parts, filler.names)
    questions, others = _questions_of(dataset, parts, filler)
    forms = _forms_of(dataset, parts, filler, questions)
    references = [reference_of(question, scorer, forms) for question in questions]
    found = {question.subset for question in questions}
    require_subsets(definition, found)
    notes = [*definition.notes, *notes_on_subsets(definition, found, others)]
    notes += notes_on_answers(definition.dataset, dataset, references, has_lists=has_lists)

    pools = Pools(dataset, scorer, place, root, seed, forms, has_lists)
    examples, short = _with_shots(definition, questions, references, pools)
    if short:
        notes.append(f"{count(short, 'row')} got fewer examples, as one of those is the question or a repeat")
    require_whole_benchmark(definition, place, len(examples), found)
    whole = count_whole(definition, place, parts, root, filler.names)
    whole_rows = whole if whole and whole > len(examples) else None
    return Loaded(dataset, definition.generation, scorer, metrics, examples, notes, whole_rows)


def _load_for_program(
    definition: Definition, dataset: Dataset, place: Place, parts: Parts, root: Path
) -> Loaded:
    user_code.program_function(dataset)
    scorer = scorer_of(dataset)
    filler = Filler(dataset, scorer, next(iter(parts.values()))[0].name, 0)
    names = filler.names | (columns_read_in(user_code.load(dataset)[0].tree) or set(columns.QUESTION_NAMES))
    require_no_file_left_out(dataset, place, parts, names)
    examples: list[Example] = []
    for part, sources in parts.items():
        with closing(_placed(sources, part, filler, names)) as rows:
            for row, subset, position in rows:
                if _is_wanted(dataset, subset) and (dataset.limit is None or position <= dataset.limit):
                    head = len(examples), id_of(row) or str(position - 1), row.origin
                    examples.append(
                        Example(*head, None, (), "", (), "", subset=subset, columns=all_cells(row))
                    )
                if position == dataset.limit and dataset.subset_from is None:
                    break
    require_subsets(definition, {example.subset for example in examples})
    whole = count_whole(definition, place, parts, root, names)
    whole_rows = whole if whole and whole > len(examples) else None
    return Loaded(dataset, None, scorer, list(dict.fromkeys(dataset.metrics or ())), examples, [], whole_rows)


def _with_shots(
    definition: Definition, questions: Sequence[Filled], references: Sequence[Reference], pools: Pools
) -> tuple[list[Example], int]:
    """In the rows' order, and how many got fewer shots than were asked for."""
    by_subset: defaultdict[str | None, list[int]] = defaultdict(list)
    for index, question in enumerate(questions):
        by_subset[question.subset].append(index)
    examples, short = {}, 0
    for indexes in by_subset.values():
        given = pools.give([questions[index] for index in indexes])
        short += given.short
        for position, (index, shots) in enumerate(zip(indexes, given.shots, strict=True)):
            question, reference = questions[index], references[index]
            examples[index] = Example(
                index=index,
                id=question.id or str(position),
                origin=question.origin,
                system=_system_of(definition, question, given.instruction),
                shots=shots,
                prompt=question.prompt,
                choices=question.choices,
                gold=reference.gold,
                history=question.history,
                subset=question.subset,
                also_right=tuple(reference.also_right),
                inputs=reference.inputs,
                columns=question.columns,
            )
    return [examples[index] for index in range(len(questions))], short


def _system_of(definition: Definition, question: Filled, instruction: str | None) -> str | None:
    if instruction is None:
        return question.system
    kept = None if definition.yields_system else question.system
    return f"{kept}\n\n{instruction}" if kept else instruction


def _first_rows(dataset: Dataset, sources: Sequence[Source]) -> list[Row]:
    """Those that tell what the columns mean."""
    with closing(read_all(sources, columns.USUAL_NAMES | _names_in(dataset))) as file:
        rows = [next(file)]
        with suppress(InvalidInputError):
            rows.extend(islice(file, _LOOK_AHEAD))
    return rows


def _names_in(dataset: Dataset) -> set[str]:
    """The columns that the manifest's own templates name."""
    few_shot, scorer = dataset.few_shot or FewShot(), dataset.effective_scorer
    sources = [dataset.prompt, dataset.answer, *(dataset.choices or ()), few_shot.answer, scorer.prompt]
    names: set[str] = set()
    for source in filter(None, sources):
        # A faulty template is refused where it is used, with its field.
        with suppress(InvalidInputError):
            names |= Template(source, "", "").names
    return names


def _made_whole(dataset: Dataset, parts: Parts) -> tuple[Dataset, bool]:
    """With the templates that its columns make unnecessary, and whether its answers are lists."""
    has_lists = False
    if not dataset.has_question or dataset.answer is None:
        rows = _first_rows(dataset, next(iter(parts.values())))
        scorer = scorer_of(dataset) if dataset.scorer and dataset.scorer.type else None
        fields, has_lists = columns.lacking_fields(
            dataset,
            rows,
            needs_answer=scorer is None or scorer.needs_answer,
            takes_several=scorer is None or scorer.takes_several_answers,
        )
        dataset = parse(Dataset, dataset.dump() | fields)
    try:
        dataset.require_whole()
    except ValueError as error:
        raise InvalidInputError(str(error)) from None
    return dataset, has_lists


def _pinned(dataset: Dataset, place: Place) -> Dataset:
    """So that the stored manifest names these very rows, when the branch has moved on."""
    if dataset.hub is None or place.revision is None:
        return dataset
    return dataset.model_copy(update={"hub": dataset.hub.model_copy(update={"revision": place.revision})})


def _metrics_of(dataset: Dataset, scorer: BaseScorer) -> list[str]:
    # What follows a blank is as long for one choice as for another, so there is no length to divide by.
    declared = by_name(scorer.metrics)
    offered = list(declared)[: None if dataset.blank is None else 1]
    if unknown := [name for name in dataset.metrics or () if name not in offered]:
        raise InvalidInputError(f"metrics: the scorer has no {quote(unknown[0])}; use {listing(offered)}")
    if dataset.pass_at_k and (scorer.is_graded or not declared[(dataset.metrics or offered)[0]].is_credit):
        raise InvalidInputError("passAtK: this scorer's answers are not simply right or wrong; remove it")
    return list(
        dict.fromkeys([*(dataset.metrics or offered), *(f"pass@{k}" for k in dataset.pass_at_k or ())])
    )


def _questions_of(dataset: Dataset, parts: Parts, filler: Filler) -> tuple[list[Filled], Counter[str]]:
    """The rows to ask, and how many there are of each subset that is not asked for."""
    questions: list[Filled] = []
    others: Counter[str] = Counter()
    sameness = Sameness(dataset, filler)
    for part, sources in parts.items():
        with closing(_placed(sources, part, filler)) as rows:
            for row, subset, position in rows:
                if not _is_wanted(dataset, subset):
                    others[str(subset)] += 1
                elif dataset.limit is None or position <= dataset.limit:
                    questions.append(filler.fill(row, subset))
                    sameness.see(row, questions[-1])
                if position == dataset.limit and dataset.subset_from is None:
                    break
    sameness.require_different_questions()
    return questions, others


def _forms_of(dataset: Dataset, parts: Parts, filler: Filler, asked: Sequence[Filled]) -> tuple[Form, ...]:
    """A small `limit` must not change what a label means, so later rows are heard where it could."""
    if dataset.answer_is:
        return (dataset.answer_is,)
    evidence = [row.label for row in asked if row.label]
    if not evidence:
        return labels.FORMS
    if not labels.is_settled(evidence):
        with closing(_beyond_limit(dataset, parts, filler)) as later:
            heard = (row.label for row in later if row.label)
            evidence += [label for label in islice(heard, _LOOK_AHEAD) if label.may_name_a_choice]
            if labels.may_count_from_1(evidence):
                # In a file that is sorted by its labels, the first 0 may be anywhere.
                evidence += islice((label for label in heard if label.number == 0), 1)
    return labels.decide_forms(evidence)


def _beyond_limit(dataset: Dataset, parts: Parts, filler: Filler) -> Generator[Filled, None, None]:
    if dataset.limit is None:
        return
    for part, sources in parts.items():
        # A fault in a row that is not evaluated is no reason to refuse the run.
        with suppress(InvalidInputError), closing(_placed(sources, part, filler)) as rows:
            for row, subset, position in rows:
                if position > dataset.limit and _is_wanted(dataset, subset):
                    with suppress(InvalidInputError):
                        yield filler.fill(row, subset)


def _placed(
    sources: Sequence[Source], part: str | None, filler: Filler, names: Set[str] = frozenset()
) -> Generator[tuple[Row, str | None, int], None, None]:
    """Each row with its subset, and its position in that from 1."""
    seen: Counter[str | None] = Counter()
    with closing(read_all(sources, filler.names | names)) as rows:
        for row in rows:
            subset = filler.subset_of(row) or part
            seen[subset] += 1
            yield row, subset, seen[subset]


def _is_wanted(dataset: Dataset, subset: str | None) -> bool:
    return not dataset.subsets or subset in dataset.subsets
