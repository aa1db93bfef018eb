"""The lines of `samples_<task>_<date>.jsonl`: one for each row and filter."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

from evalfleet.commands.export.lm_eval.entries import Entry
from evalfleet_store.rows import ResultRow

_Fields = dict[str, Any]
# For each request of a row: its arguments, its responses, and by filter what is left of those.
_Requests = tuple[list[list[Any]], list[Any], dict[str, list[Any]]]


def text_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def samples_of(task: Entry, rows: Sequence[ResultRow]) -> Iterator[_Fields]:
    """As in the harness, all rows of one filter come before those of the next."""
    pipelines = dict.fromkeys(task.split(score.metric)[1] for score in task.scores)
    for pipeline in pipelines:
        for row in rows:
            yield _sample(task, row, pipeline)


def _sample(task: Entry, row: ResultRow, pipeline: str) -> _Fields:
    arguments, responses, filtered = _harness_requests(row) if task.is_harness else _own_requests(row)
    values = {**row.scores, **(row.statistics or {})}
    metrics = {
        task.split(name)[0]: value for name, value in values.items() if task.split(name)[1] == pipeline
    }
    doc, prompt = row.columns or {}, arguments[0][0]
    sample = {
        "doc_id": int(row.id) if task.is_harness else row.index,
        "doc": doc,
        "target": row.gold,
        "arguments": {
            f"gen_args_{number}": {f"arg_{place}": value for place, value in enumerate(request)}
            for number, request in enumerate(arguments)
        },
        "resps": _as_texts(responses),
        "filtered_resps": _as_texts(filtered.get(pipeline, [])),
        "filter": pipeline,
        "metrics": list(metrics),
        "doc_hash": text_hash(json.dumps(doc, indent=2, ensure_ascii=False)),
        "prompt_hash": text_hash(prompt if isinstance(prompt, str) else prompt[0]),
        "target_hash": text_hash(row.gold),
    }
    more = {} if task.is_harness else {"id": row.id, "repeat": row.repeat, "outcome": row.outcome}
    more |= {"error": row.error} if row.error else {}
    # A metric of the user's must not replace a field of its name.
    return sample | more | {name: value for name, value in metrics.items() if name not in sample}


def _harness_requests(row: ResultRow) -> _Requests:
    """A row that was not graded has only its prompt."""
    details, first = row.details or {}, row.messages or row.prompt or ""
    arguments = [
        [_prompt(request.get("prompt", first))]
        + ([] if request["type"] == "loglikelihood_rolling" else [request["argument"]])
        for request in details.get("requests", ())
    ]
    return arguments or [[_prompt(first)]], details.get("responses", []), details.get("filtered", {})


def _own_requests(row: ResultRow) -> _Requests:
    prompt = _prompt(row.messages or row.prompt or "")
    if row.log_likelihoods is None:
        replies = [] if row.output is None else [[row.output]]
        return [[prompt, {}]], replies, {"none": [row.extracted or ""] if replies else []}
    if not row.choices:
        total = sum(row.log_likelihoods)
        return [[prompt]], [[total]], {"none": [total]}
    pairs = [
        list(pair)
        for pair in zip(row.log_likelihoods, row.greedy or [False] * len(row.choices), strict=False)
    ]
    return [[prompt, choice] for choice in row.choices], [[pair] for pair in pairs], {"none": pairs}


def _prompt(prompt: object) -> str | list[str]:
    """The harness writes a conversation as a list that holds its JSON."""
    return prompt if isinstance(prompt, str) else [json.dumps(prompt, ensure_ascii=False)]


def _as_texts(value: object) -> Any:
    return list(map(_as_texts, value)) if isinstance(value, list) else str(value)
