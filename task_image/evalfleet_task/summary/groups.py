"""The scores of summary groups."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from evalfleet_api.groups import EVERY_SUBSET, split_name
from evalfleet_api.summary import Score
from evalfleet_task.summary.targets import Group, by_subject


def group_scores(groups: Sequence[Group], scores: Sequence[Score]) -> list[Score]:
    """Of each model that has scores. A group's members come before it."""
    known, made = by_subject(scores), []
    for model in dict.fromkeys(score.model for score in scores):
        for group in groups:
            members = [known[model, subject] for subject in group.members]
            # Every subset of a part is itself a part, even where each of them is whole.
            named = map(split_name, group.settings.members)
            spanned = {dataset for dataset, subset in named if subset == EVERY_SUBSET}
            wholes = [
                known[model, one._replace(subset=None)] for one in group.members if one.dataset in spanned
            ]
            made.append(_mean(group, members, partial=any(score.partial for score in (*members, *wholes))))
            known |= by_subject(made[-1:])
    return made


def _mean(group: Group, members: Sequence[Score], *, partial: bool) -> Score:
    by_rows = group.settings.mean == "Weighted"
    weights = [
        given or (member.rows if by_rows else 1)
        for member, given in zip(members, group.members.values(), strict=True)
    ]

    def mean(values: Iterable[float]) -> float:
        total = math.fsum(weight * value for weight, value in zip(weights, values, strict=True))
        return total / math.fsum(weights)

    least, most = map(mean, zip(*map(_bounds, members), strict=True))
    withheld = any(member.value is None for member in members)
    outcomes: Counter[str] = Counter()
    for member in members:
        outcomes.update(member.outcomes)
    mode, *other_modes = {member.mode for member in members}
    return Score(
        model=members[0].model,
        dataset=group.settings.name,
        version=group.version,
        metric=group.metric,
        mode="mixed" if other_modes else mode,
        mean=group.settings.mean,
        value=None if withheld else least,
        value_bounds=[least, most] if withheld else None,
        stderr=_standard_error(members, weights),
        rows=sum(member.rows for member in members),
        partial=partial or None,
        chat_template=members[0].chat_template,
        repeats=min(member.repeats for member in members),
        outcomes=dict(outcomes),
    )


def _bounds(score: Score) -> Sequence[float]:
    return (score.value_bounds or (0, 100)) if score.value is None else (score.value, score.value)


def _standard_error(members: Sequence[Score], weights: Sequence[float]) -> float | None:
    """The members share no rows, so their variances add up."""
    errors = [member.stderr for member in members if member.stderr is not None]
    if len(errors) < len(members):
        return None
    weighted = (weight * error for weight, error in zip(weights, errors, strict=True))
    return math.hypot(*weighted) / math.fsum(weights)
