"""`spec.summaryGroups`: means of scores, which are scores themselves."""

from collections.abc import Collection, Sequence
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from evalfleet_api.schema import Name, Settings, rules
from evalfleet_api.text import listing, quote

MAX_GROUPS = 64
MAX_MEMBERS = 500
EVERY_SUBSET = "*"

# A dataset, a group, or `<dataset>/<subset>`. A dataset's name has no slash; a subset's may.
ScoreName = Annotated[str, Field(min_length=1, max_length=300, pattern=r"^[^\x00\r\n]*$")]
MetricName = Annotated[str, Field(min_length=1, max_length=100, pattern=r"^[^\x00\r\n]*$")]

_WEIGHTS_NEED_WEIGHTED = "weights go with mean: Weighted; set that, or remove them"
_A_WEIGHT_EACH = "give each member a weight, under the name that it has in members"


class SummaryGroup(Settings):
    """A mean of scores, which is reported and gated like a dataset's. One withheld member withholds it."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            ("!has(self.weights) || (has(self.mean) && self.mean == 'Weighted')", _WEIGHTS_NEED_WEIGHTED),
            ("!has(self.weights) || self.weights.size() == self.members.size()", _A_WEIGHT_EACH),
        )
    )

    name: Name = Field(description="Its name in tables and gates. No dataset may have it.")
    members: list[ScoreName] = Field(
        min_length=1,
        max_length=MAX_MEMBERS,
        description="Datasets, earlier groups, `dataset/subset`, or `dataset/*` for each of its subsets. "
        "No row may be in two of them, and all must have one unit and direction.",
    )
    metric: MetricName | None = Field(
        None, description="The metric to take from every member. Default: each one's primary metric."
    )
    mean: Literal["Plain", "Weighted"] = Field(
        "Plain", description="Plain counts the members alike. Weighted counts them by rows, or by `weights`."
    )
    weights: dict[str, Annotated[float, Field(gt=0, le=10**12)]] | None = Field(
        None,
        max_length=MAX_MEMBERS,
        description="A weight for each member. That of `dataset/*` goes to each of its subsets.",
    )

    @model_validator(mode="after")
    def _weights_fit(self) -> Self:
        if self.weights is None:
            return self
        if self.mean != "Weighted":
            raise ValueError(_WEIGHTS_NEED_WEIGHTED)
        if odd := sorted(self.weights.keys() ^ set(self.members)):
            raise ValueError(f"weights and members differ in {listing(odd)}; {_A_WEIGHT_EACH}")
        return self


def split_name(name: str) -> tuple[str, str | None]:
    """Splits a name into the dataset or group, and the subset."""
    dataset, slash, subset = name.partition("/")
    return dataset, subset if slash else None


def require_known(name: str, datasets: Collection[str], groups: Collection[str]) -> None:
    """Raises ValueError. Whether a subset exists is known only from the data."""
    head, subset = split_name(name)
    if head in groups and subset is not None:
        raise ValueError(f"{head} is a group, which has no subsets; write {head}, or name a dataset")
    if head not in datasets and head not in groups:
        raise ValueError(f"no dataset or group is named {quote(head)}; use {listing([*datasets, *groups])}")


def check_groups(groups: Sequence[SummaryGroup], datasets: Collection[str]) -> None:
    """Raises ValueError for the mistakes that can be found without reading any data."""
    taken = {name.casefold() for name in datasets}
    # The (dataset, subset) parts of each group so far. A subset of None is the whole dataset.
    parts: dict[str, list[tuple[str, str | None]]] = {}
    for number, group in enumerate(groups):
        try:
            if group.name.casefold() in taken:
                raise ValueError(f"a dataset or another group is named {group.name!r} too; rename this one")
            later = {other.name for other in groups[number:]} - {*datasets, *parts}
            for member in group.members:
                if member in later:
                    raise ValueError(f"the group {member} is not defined yet; put it before {group.name}")
                require_known(member, datasets, parts)
            parts[group.name] = _disjoint_parts(group, parts)
        except ValueError as error:
            raise ValueError(f"summaryGroups[{number}]: {error}") from None
        taken.add(group.name.casefold())


def _disjoint_parts(
    group: SummaryGroup, earlier: dict[str, list[tuple[str, str | None]]]
) -> list[tuple[str, str | None]]:
    """Rows that counted twice would bias the mean, and make its standard error too small."""
    holders: dict[str, dict[str | None, str]] = {}
    for member in group.members:
        for dataset, subset in earlier.get(member) or [split_name(member)]:
            part = None if subset == EVERY_SUBSET else subset
            held = holders.setdefault(dataset, {})
            other = next(iter(held.values()), None) if part is None else held.get(part) or held.get(None)
            if other:
                raise ValueError(
                    f"the members {quote(other)} and {quote(member)} share rows of {dataset}; keep one"
                )
            held[part] = member
    return [(dataset, part) for dataset, held in holders.items() for part in held]
