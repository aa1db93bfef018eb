"""Loading an `lmEval` dataset: the harness's rows as examples, and the record that Eval needs."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from evalfleet_api.datasets import Dataset
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.text import count
from evalfleet_store.experiment import encode_document
from evalfleet_store.harness import HarnessGroup, HarnessRecord, HarnessTask, record_file
from evalfleet_task import harness, user_code
from evalfleet_task.datasets.examples import spool
from evalfleet_task.datasets.examples.example import Example
from evalfleet_task.harness import cells, checks, definitions, grading, index, loading
from evalfleet_task.harness.questions import Question
from evalfleet_task.harness.workspace import imports_of

_OWN_SEEDS = (0, 1234, 1234)
# They change with every release, and only read the rows or come with the harness.
_UNVERSIONED = {"datasets", "lm_eval", "numpy", "pandas", "transformers", "tqdm", "yaml", "requests"}


@dataclass(frozen=True)
class HarnessRows:
    # With the digest of the record.
    dataset: Dataset
    record: HarnessRecord
    root: Path
    # Takes whether the prompts are conversations. There is one question for each example.
    questions: Callable[[bool], Sequence[Question]]
    examples: list[Example]
    notes: list[str]

    def unscored(self) -> Iterator[tuple[str | None, str]]:
        """The subset and the id of each row that is left out, such as those beyond `limit`."""
        scored = {(example.subset, example.id) for example in self.examples}
        for task in self.record.tasks:
            subset = self.record.subset_of(task.name)
            rows = ((subset, str(number)) for number in range(task.whole_rows))
            yield from (row for row in rows if row not in scored)


def load_tasks(dataset: Dataset, root: Path, seed: int) -> HarnessRows:
    settings, root = loading.settings_of(dataset), root.absolute()
    loading.require_consent(settings, root)
    names, entries = index.find(settings, root)
    given = settings.seeds
    chosen = (given.python, given.numpy, given.few_shot) if given else (None,) * 3
    defaults = (seed % 2**32,) * 3 if seed else _OWN_SEEDS
    seeds = [default if own is None else own for own, default in zip(chosen, defaults, strict=True)]
    own_form = bool(settings.apply_chat_template)
    with loading.opened(dataset, root, names, entries, seeds) as tasks:
        first = tasks.questions(chats=own_form)
        record = _record(tasks, names, first)
        _try_sandbox(tasks, first)

    @cache
    def questions(chats: bool) -> Sequence[Question]:
        if chats == own_form:
            return first
        # Built anew, since building uses up a task's random draws.
        with loading.opened(dataset, root, names, entries, seeds) as again:
            other = again.questions(chats=chats)
        if [one.columns for one in other] != [one.columns for one in first]:
            raise InvalidInputError("its rows differ each time that they are loaded; seed what shuffles them")
        return other

    examples = [
        Example(
            index=place,
            id=str(question.number),
            origin=f"row {question.number} of {question.task}",
            gold=question.target,
            subset=record.subset_of(question.task),
            cells=spool.put(question.columns.encode()),
        )
        for place, question in enumerate(first)
    ]
    kept = [task.name for task in record.tasks if not task.config.get("num_fewshot")]
    notes = []
    if kept and dataset.few_shot and dataset.few_shot.count:
        notes.append(
            f"fewShot.count does not apply to {count(len(kept), 'task')} whose file sets num_fewshot to 0, "
            f"as in the harness (the first is {kept[0]})"
        )
    user_code.attach(record_file(record.digest), encode_document(record.dump()))
    pinned = dataset.model_copy(update={"lm_eval": settings.model_copy(update={"digest": record.digest})})
    return HarnessRows(pinned, record, root, questions, examples, notes)


def _record(tasks: loading.Tasks, names: list[str], questions: Sequence[Question]) -> HarnessRecord:
    workspace, rows = tasks.workspace, Counter(question.task for question in questions)
    needs_data = workspace.has_left_state() or not all(map(checks.is_configured, tasks.tasks.values()))
    files = workspace.files()
    imports = {name for file in files for name in imports_of(file)} - {file.stem for file in files}
    for function in definitions.functions_in([vars(task.config) for task in tasks.tasks.values()]):
        if (module := str(getattr(function, "__module__", "")).partition(".")[0]).isidentifier():
            imports.add(module)

    def described(name: str, task: Any) -> HarnessTask:
        docs = task.task_docs if hasattr(task, "task_docs") else task.eval_docs
        return HarnessTask(
            name=name,
            output_type=str(task.OUTPUT_TYPE),
            config=definitions.shown(task.dump_config()),
            version=cells.plain(task.VERSION),
            higher_is_better={str(key): value for key, value in task.higher_is_better().items()},
            rows=rows[name],
            whole_rows=len(docs),
            columns=list(getattr(task, "features", ())),
            first_row=cells.pack(docs[0]),
        )

    groups = [
        HarnessGroup(
            name=name,
            alias=group.alias,
            version=group.version,
            children=group.child_names,
            aggregates=group.has_aggregation,
        )
        for name, group in tasks.groups.items()
    ]
    return HarnessRecord(
        harness_version=harness.VERSION,
        names=names,
        index=tasks.index,
        definition=tasks.definition,
        code=workspace.users_code(),
        imports=sorted(imports - _UNVERSIONED),
        seeds=list(tasks.seeds),
        needs_data=needs_data,
        tasks=[described(name, task) for name, task in tasks.tasks.items()],
        groups=groups,
    )


def _try_sandbox(tasks: loading.Tasks, questions: Sequence[Question]) -> None:
    """A function that cannot work in the sandbox is refused before any model is asked."""
    if tasks.sandboxed and tasks.workspace.has_left_state():
        raise InvalidInputError(
            f"task {min(tasks.sandboxed)}: loading its rows changes its module's variables, which its "
            "function in the sandbox would not see; put what grading needs into the rows"
        )
    for name in sorted(tasks.sandboxed):
        question = next(one for one in questions if one.task == name)
        row = cells.restored(json.loads(question.columns), question.exact)
        stand_ins = {"generate_until": question.target, "loglikelihood": (-1.0, False)}
        responses = [(call.kind, [stand_ins.get(call.kind, -1.0)] * call.repeats) for call in question.calls]
        with tasks.naming(name):
            (filtered,) = grading.apply_filters(tasks.tasks[name], [grading.Answered(row, responses)])
            grading.grade(tasks.tasks[name], row, filtered)
