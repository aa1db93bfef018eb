"""The scores of summary groups."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from evalfleet_api.groups import EVERY_SUBSET, split_name
from evalfleet_api.summary import Score
from evalfleet_store.experiment import Pair
from evalfleet_task.summary.targets import Group, Subjects, by_subject


def group_scores(subjects: Subjects, scores: Sequence[Score]) -> tuple[list[Score], dict[Pair, str]]:
    """Each group's score for each model, and why a group is withheld for a reason of its own."""
    known, made, problems = by_subject(scores), [], {}
    # A member that lacks the metric still has its rows, which any of its scores gives.
    stand_ins = {(score.model, score.dataset, score.subset): score for score in scores}
    for model in dict.fromkeys(score.model for score in scores):
        for group in subjects.groups:
            places = [(model, one.dataset, one.subset) for one in group.members]
            if not all(place in stand_ins for place in places):
                # A baseline is graded again on only the datasets that its gate needs.
                continue
            members = [
                known.get((model, one)) or stand_ins[place]
                for one, place in zip(group.members, places, strict=True)
            ]
            absent = [subjects.why_absent(one) for one in group.members if (model, one) not in known]
            # Every subset of a part is itself a part, even where each of them is whole.
            named = map(split_name, group.settings.members)
            wholes = [stand_ins[model, dataset, None] for dataset, subset in named if subset == EVERY_SUBSET]
            score = _without_value(group, members, partial=any(one.partial for one in (*members, *wholes)))
            problem = next(iter(absent), group.conflict)
            try:
                score = score if problem else score.model_copy(update=_numbers(group, members))
            except OverflowError:
                problem = "the sum of its members is too large for a number"
            if problem:
                problems[Pair(model, group.settings.name)] = problem
            made.append(score)
            known |= by_subject([score])
            stand_ins[model, score.dataset, None] = score
    return made, problems


def member_weights(group: Group, rows: Iterable[int]) -> list[float]:
    """`rows` has the number of rows of each member."""
    by_rows = group.settings.mean == "Weighted"
    given = zip(group.members.values(), rows, strict=True)
    return [weight or (number if by_rows else 1) for weight, number in given]


def weighted_mean(values: Iterable[float], weights: Sequence[float]) -> float:
    """Raises OverflowError."""
    products = [weight * value for weight, value in zip(weights, values, strict=True)]
    if not all(map(math.isfinite, products)):
        raise OverflowError
    return math.fsum(products) / math.fsum(weights)


def combined_error(errors: Sequence[float | None], weights: Sequence[float]) -> float | None:
    """The standard error of a weighted mean. The members share no rows, so their variances add up."""
    weighted = [weight * error for weight, error in zip(weights, errors, strict=True) if error is not None]
    error = math.hypot(*weighted) / math.fsum(weights)
    return error if len(weighted) == len(errors) and math.isfinite(error) else None


def _without_value(group: Group, members: Sequence[Score], *, partial: bool) -> Score:
    outcomes: Counter[str] = Counter()
    for member in members:
        outcomes.update(member.outcomes)
    mode, *other_modes = {member.mode for member in members}
    return Score(
        model=members[0].model,
        dataset=group.settings.name,
        version=group.version,
        metric=group.metric,
        unit=group.scale.unit,
        higher_is_better=group.scale.higher_is_better,
        mode="mixed" if other_modes else mode,
        mean=group.settings.mean,
        rows=sum(member.rows for member in members),
        partial=partial or None,
        chat_template=members[0].chat_template,
        repeats=min(member.repeats for member in members),
        outcomes=dict(outcomes),
    )


def _numbers(group: Group, members: Sequence[Score]) -> dict[str, object]:
    weights = member_weights(group, (member.rows for member in members))
    values = [member.value for member in members if member.value is not None]
    if len(values) == len(members):
        errors = [member.stderr for member in members]
        return {"value": weighted_mean(values, weights), "stderr": combined_error(errors, weights)}
    bounds = [one.value_bounds if one.value is None else [one.value, one.value] for one in members]
    if not all(bounds):
        return {}
    return {
        "value_bounds": [weighted_mean(ends, weights) for ends in zip(*filter(None, bounds), strict=True)]
    }
