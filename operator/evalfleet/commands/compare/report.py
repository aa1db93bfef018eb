"""Comparisons as text and as a document."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from pydantic.alias_generators import to_camel

from evalfleet.commands.compare.pairing import Comparison, Flip, MetricChange
from evalfleet.commands.compare.rows import Row
from evalfleet.commands.compare.statistics import CONFIDENCE
from evalfleet_api.metrics import Unit, format_number
from evalfleet_api.summary import format_table
from evalfleet_api.text import count, one_line

# Each way, of each dataset.
_SHOWN_FLIPS = 5
_HEADER = [
    *("model", "dataset", "metric", "rows", "A", "B", "B - A"),
    *(f"{CONFIDENCE:.0%} interval", "gained", "lost", "p", "test"),
]


def title(comparison: Comparison) -> str:
    return " on ".join(_names(comparison))


def left_out(comparison: Comparison) -> list[str]:
    """The rows that were not paired, by cause."""
    rows = comparison.unpaired
    causes = {
        "only in A": rows.only_a,
        "only in B": rows.only_b,
        "with another right answer": rows.other_gold,
        "with another prompt (--any-prompt pairs those)": rows.other_prompt,
        "with an error in A": rows.errors_a,
        "with an error in B": rows.errors_b,
    }
    return [f"{count(number, 'row')} {words}" for words, number in causes.items() if number]


def doubts(comparison: Comparison) -> Iterator[str]:
    if causes := left_out(comparison):
        yield f"{title(comparison)}: {count(comparison.paired, 'row')} paired. Left out: {', '.join(causes)}."
    for metric, remark in comparison.remarks.items() if comparison.metrics else ():
        yield f"{title(comparison)}: {metric} {remark}."
    a, b = comparison.a.version, comparison.b.version
    if a and b and a != b:
        yield f"{title(comparison)}: A has version {a} and B {b}, so its rows or settings differ."


def as_text(comparisons: Sequence[Comparison], notes: Sequence[str], *, all_flips: bool) -> str:
    rows = [_numbers(item, change) for item in comparisons for change in item.metrics]
    flips = (_flips(item, item.metrics[0], all_flips=all_flips) for item in comparisons if item.metrics)
    return "\n\n".join(filter(None, [format_table([_HEADER, *rows]), "\n".join(notes), *flips]))


def as_document(comparison: Comparison) -> dict[str, Any]:
    return {
        "a": asdict(comparison.a),
        "b": asdict(comparison.b),
        "subset": comparison.subset,
        "paired": comparison.paired,
        "unpaired": {to_camel(cause): rows for cause, rows in asdict(comparison.unpaired).items()},
        "metrics": [
            {
                "metric": change.metric,
                **change.scale.dump(),
                "rows": change.rows,
                "difference": change.difference.value,
                **asdict(change.difference),
                "gained": [_flip_document(flip, change.metric) for flip in change.gained or ()],
                "lost": [_flip_document(flip, change.metric) for flip in change.lost or ()],
            }
            for change in comparison.metrics
        ],
    }


def _names(comparison: Comparison) -> tuple[str, str]:
    a, b = comparison.a, comparison.b
    model, dataset = (
        " vs ".join(dict.fromkeys(pair)) for pair in ((a.model, b.model), (a.dataset, b.dataset))
    )
    return model, dataset if comparison.subset is None else f"{dataset}/{comparison.subset}"


def _numbers(comparison: Comparison, change: MetricChange) -> list[str]:
    found, unit = change.difference, change.scale.unit
    return [
        *_names(comparison),
        change.metric + ("" if change.scale.higher_is_better else " (lower is better)"),
        f"{change.rows:,}",
        format_number(found.a, unit),
        format_number(found.b, unit),
        format_number(found.value, unit, "+")
        + ("" if found.stderr is None else f" ± {format_number(found.stderr, unit)}"),
        " to ".join(format_number(end, unit, "+") for end in found.interval or ()) or "-",
        *("-" if flips is None else f"{len(flips):,}" for flips in (change.gained, change.lost)),
        "-" if found.p is None else "<1e-300" if found.p < 1e-300 else f"{found.p:.3g}",
        found.test,
    ]


def _flips(comparison: Comparison, change: MetricChange, *, all_flips: bool) -> str:
    """The largest first."""
    gained, lost = change.gained or [], change.lost or []
    most = None if all_flips else _SHOWN_FLIPS
    rows = [
        [
            way,
            one_line(_label(flip.a), 80),
            one_line(flip.a.gold, 24),
            *_answers(flip, change.metric, change.scale.unit),
            _end(flip.a.excerpt),
        ]
        for way, flips in (("lost", lost), ("gained", gained))
        for flip in sorted(flips, key=lambda flip: -abs(flip.score_b - flip.score_a))[:most]
    ]
    if not rows:
        return ""
    more = len(lost) + len(gained) - len(rows)
    return "\n".join(
        [
            f"Rows whose {change.metric} flipped, of {title(comparison)}:",
            format_table([["B", "row", "right answer", "A said", "B said", "end of the prompt"], *rows]),
            *([f"and {more:,} more; --all-flips lists them"] if more else []),
        ]
    )


def _label(row: Row) -> str:
    return row.id if row.subset is None else f"{row.subset}/{row.id}"


def _end(prompt: str) -> str:
    line = " ".join(prompt.split())
    return line if len(line) <= 60 else "..." + line[-57:]


def _answers(flip: Flip, metric: str, unit: Unit) -> Iterator[str]:
    is_right_or_wrong = unit == "Percent" and {flip.score_a, flip.score_b} == {0, 1}
    for row, score in ((flip.a, flip.score_a), (flip.b, flip.score_b)):
        said = " | ".join(
            "(no answer)" if answer is None else answer for answer in dict.fromkeys(row.said(metric))
        )
        yield one_line(said, 24) + ("" if is_right_or_wrong else f" ({format_number(score, unit)})")


def _flip_document(flip: Flip, metric: str) -> dict[str, Any]:
    sides = {"a": (flip.a, flip.score_a), "b": (flip.b, flip.score_b)}
    return {"subset": flip.a.subset, "id": flip.a.id, "gold": flip.a.gold} | {
        letter: {"index": row.index, "score": score, "extracted": row.said(metric)}
        for letter, (row, score) in sides.items()
    }
