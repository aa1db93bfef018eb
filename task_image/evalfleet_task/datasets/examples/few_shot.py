"""Where a dataset's solved examples come from, and which of them each question gets."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from evalfleet_api.datasets import MAX_SHOTS, Dataset, FewShot
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.text import quote
from evalfleet_task.datasets.examples import labels, shots, text_shots
from evalfleet_task.datasets.examples.example import Shot, around_blank
from evalfleet_task.datasets.examples.labels import Form
from evalfleet_task.datasets.examples.references import OF_A_CHOICES_TEXT
from evalfleet_task.datasets.examples.rendering import Filled, Filler
from evalfleet_task.datasets.files.locations import Place, local_place
from evalfleet_task.datasets.formats.readers import ENDINGS, read_all
from evalfleet_task.datasets.formats.sources import Source
from evalfleet_task.scorers.base import BaseScorer
from evalfleet_task.scorers.letters import LETTERS
from evalfleet_task.templating.rows import Row, refusal
from evalfleet_task.templating.templates import Template

_OR_NONE = "name a file of examples in fewShot.path, or set fewShot.count to 0"


@dataclass
class Given:
    """The examples of one subset's questions."""

    shots: list[tuple[Shot, ...]]
    # What a text file of examples says before the first.
    instruction: str | None = None
    # The questions that get fewer than were asked for.
    short: int = 0


@dataclass
class _Pool:
    name: str
    shots: dict[bytes, Shot] = field(default_factory=dict)
    # With those that repeat another.
    read: int = 0
    instruction: str | None = None


@dataclass
class Pools:
    dataset: Dataset
    scorer: BaseScorer
    place: Place
    root: Path
    seed: int
    forms: tuple[Form, ...]
    has_lists: bool
    # One for all subsets: compiling its templates takes longer than filling in their examples.
    _filler: Filler | None = field(default=None, init=False)
    # That of `fewShot.path`, so that a folder is listed once.
    _named_place: Place | None = field(default=None, init=False)

    def give(self, questions: Sequence[Filled]) -> Given:
        """The questions are of one subset."""
        few_shot = self.dataset.few_shot
        if few_shot is None or few_shot.count == 0:
            return Given([()] * len(questions))
        sources = self._sources(few_shot, questions[0].subset)
        if sources[0].name.lower().endswith(text_shots.ENDING):
            keys = [shots.question_key(text_shots.question_in(question.prompt)) for question in questions]
            pool = _transcribed(sources[0])
        else:
            keys = [shots.question_key(question.prompt) for question in questions]
            pool = self._pool(few_shot, sources, questions, keys)
        wanted = few_shot.count or len(pool.shots)
        if wanted > MAX_SHOTS:
            raise refusal(
                pool.name, "fewShot.count", f"there are more than {MAX_SHOTS:,} examples; set a count"
            )
        # Published splits share a few questions. Those get fewer examples, and never their own.
        offered = 0 if self._is_own(few_shot) else pool.read
        short = 0
        for question, key in zip(questions, keys, strict=True):
            available = len(pool.shots) - (key in pool.shots)
            if max(available, offered) < max(wanted, 1):
                problem = f"{pool.name} has {available} other question(s), too few for {wanted} example(s)"
                remedy = "lower the count, or name a larger file in fewShot.path"
                raise refusal(question.origin, "fewShot.count", f"{problem}; {remedy}")
            short += available < wanted
        if few_shot.pick == "Random":
            pick = shots.random_shots(pool.shots, wanted, self.seed)
        else:
            pick = shots.first_shots(pool.shots, wanted)
        return Given(list(map(pick, keys)), pool.instruction, short)

    def _is_own(self, few_shot: FewShot) -> bool:
        if few_shot.path is not None:
            is_same = (few_shot.path, few_shot.sheet) == (self.dataset.path, self.dataset.sheet)
            return is_same and not self.place.has_splits
        return few_shot.split in (None, self.dataset.scored_split)

    def _sources(self, few_shot: FewShot, subset: str | None) -> list[Source]:
        if few_shot.path is not None:
            split = few_shot.split or "train"
            if self._named_place is None:
                encoding, endings = self.dataset.encoding, (*ENDINGS, text_shots.ENDING)
                source = Source(few_shot.path, self.root, "fewShot.path", encoding, few_shot.sheet)
                self._named_place = local_place(source, split, endings)
            return _files_of(self._named_place, subset, split)
        split = few_shot.split or self.dataset.scored_split
        if not (self.place.has_splits or self._is_own(few_shot)):
            raise InvalidInputError(
                f"fewShot: a single file has no split {quote(split)}; name a folder, {_OR_NONE}"
            )
        try:
            return _files_of(self.place, subset, split)
        except InvalidInputError as error:
            raise InvalidInputError(f"fewShot.split: {error}, {_OR_NONE}") from None

    def _pool(
        self, few_shot: FewShot, sources: Sequence[Source], questions: Sequence[Filled], keys: Sequence[bytes]
    ) -> _Pool:
        subset, pool = questions[0].subset, _Pool(sources[0].name)
        as_asked = (
            few_shot.answer is None and few_shot.where is None and not any(row.history for row in questions)
        )
        if few_shot.path is None and self._is_own(few_shot) and self.dataset.limit is None and as_asked:
            # The questions are the whole file, filled in as the examples would be.
            chosen = _first_of_each(zip(keys, questions, strict=True), few_shot, set(keys), pool)
        else:
            with closing(self._filled(sources, few_shot, subset)) as rows:
                keyed = ((shots.question_key(row.prompt), row) for row in rows)
                chosen = _first_of_each(keyed, few_shot, set(keys), pool)
        pool.shots = self._solved(chosen)
        return pool

    def _filled(
        self, sources: Sequence[Source], few_shot: FewShot, subset: str | None
    ) -> Generator[Filled, None, None]:
        if self._filler is None:
            self._filler = Filler(
                self.dataset, self.scorer, sources[0].name, self.seed, as_shots=True, has_lists=self.has_lists
            )
        filler = self._filler
        where = few_shot.where and Template.of_expression(few_shot.where, "fewShot.where", sources[0].name)
        helpers = {} if subset is None else {"subset": subset}
        with closing(read_all(sources, filler.names | (where.names if where else set()))) as rows:
            for row in rows:
                if filler.subset_of(row) in (None, subset) and (not where or _holds(where, row, helpers)):
                    yield filler.fill(row, subset)

    def _solved(self, rows: dict[bytes, Filled]) -> dict[bytes, Shot]:
        dataset, forms = self.dataset, self.forms
        found = [row.label for row in rows.values() if row.label]
        # A few examples say little about their form, so the dataset's holds wherever it fits them.
        if (
            found
            and not dataset.answer_is
            and (len(forms) > 1 or forms[0] not in labels.fitting_forms(found))
        ):
            forms = labels.decide_forms(found)

        in_words = dataset.ranks_choices or dataset.effective_scorer.type in OF_A_CHOICES_TEXT
        # Under these, `answer` is a list of flags or a program of tests.
        has_own = dataset.few_shot is not None and dataset.few_shot.answer is not None
        is_an_answer = has_own or dataset.effective_scorer.type not in ("Probability", "Code")

        def solved(row: Filled) -> Shot:
            if row.label is None:
                if not row.answers or not is_an_answer:
                    raise refusal(
                        row.origin, "fewShot.answer", "an example needs an answer; write a template for it"
                    )
                return Shot(row.prompt, row.answers[0])
            index = row.order.index(labels.right_choice(row.label, forms))
            if dataset.blank is not None:
                return Shot(*around_blank(row.prompt, dataset.blank, row.choices[index]))
            return Shot(row.prompt, row.choices[index] if in_words else LETTERS[index])

        return {key: solved(row) for key, row in rows.items()}


def _files_of(place: Place, subset: str | None, split: str) -> list[Source]:
    """Examples that are not kept by subset serve every subset."""
    return place.sources(subset if place.subsets(split) else None, split)


def _transcribed(source: Source) -> _Pool:
    instruction, solved = text_shots.read(source)
    by_question = {shots.question_key(shot.prompt): shot for shot in solved}
    return _Pool(source.name, by_question, len(solved), instruction)


def _holds(where: Template, row: Row, helpers: Mapping[str, str]) -> bool:
    value = where.evaluate(row, helpers)
    if isinstance(value, str) and value.strip().lower() in ("false", "no", "0"):
        problem = f'it gives the text {value!r}, and any text is true; compare it, as in checked == "yes"'
        raise where.refusal(row, problem)
    return bool(value)


def _first_of_each(
    rows: Iterable[tuple[bytes, Filled]], few_shot: FewShot, asked: set[bytes], pool: _Pool
) -> dict[bytes, Filled]:
    """The rows that may serve as examples, one for each question."""
    chosen: dict[bytes, Filled] = {}
    wanted = few_shot.count or MAX_SHOTS + 1
    for key, row in rows:
        chosen.setdefault(key, row)
        pool.read += 1
        # One more is needed only to stand in for a question that is itself among the first.
        is_enough = len(chosen) > wanted or (len(chosen) == wanted and asked.isdisjoint(chosen))
        if is_enough and few_shot.pick != "Random":
            break
    return chosen
