"""Comparing the summary groups that both sides define alike."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict

from evalfleet.commands.compare import statistics
from evalfleet.commands.compare.pairing import Comparison, MetricChange, Subject, Unpaired
from evalfleet_api.text import listing
from evalfleet_task.summary import targets
from evalfleet_task.summary.groups import member_weights
from evalfleet_task.summary.targets import Group

# The comparisons of one model of A with one of B, each of one metric.
Members = Mapping[targets.Subject, Comparison]


def shared_groups(a: Sequence[Group], b: Sequence[Group]) -> tuple[list[tuple[Group, Group]], list[str]]:
    """The groups with the same members and weights on both sides, and a note on the others."""
    theirs = {group.settings.name: group for group in b}
    shared = {
        group.settings.name: (group, other)
        for group in a
        if (other := theirs.get(group.settings.name))
        and (group.members, group.settings.mean) == (other.members, other.settings.mean)
    }
    others = sorted({group.settings.name for group in (*a, *b)} - shared.keys())
    note = (
        f"Not compared: the groups {listing(others)}, which A and B do not both have with the same members."
    )
    return list(shared.values()), [note] if others else []


def members_in(
    groups: Sequence[tuple[Group, Group]], dataset: str, metrics: Collection[str]
) -> set[targets.Subject]:
    members = (member for group, _ in groups for member in group.members)
    return {member for member in members if member.dataset == dataset and member.metric in metrics}


def compare_groups(
    groups: Sequence[tuple[Group, Group]], models: tuple[str, str], members: Members
) -> Iterator[Comparison]:
    """A group comes after the groups that are its members."""
    known = dict(members)
    for group, other in groups:
        name = group.settings.name
        parts = [known[member] for member in group.members if member in known]
        unpaired: Counter[str] = Counter()
        for part in parts:
            unpaired.update(asdict(part.unpaired))
        a, b = Subject(models[0], name, group.version), Subject(models[1], name, other.version)
        whole = Comparison(
            a, b, None, sum(part.paired for part in parts), Unpaired(**unpaired), is_group=True
        )
        changes = [change for part in parts for change in part.metrics]
        if len(changes) < len(group.members):
            lacking = next(one for one in group.members if one not in known or not known[one].metrics)
            member = "/".join(filter(None, [lacking.dataset, lacking.subset]))
            whole.remarks[group.metric] = (
                f"was not compared, as {lacking.metric} of its member {member} was not"
            )
        elif len({change.scale for change in changes}) > 1:
            whole.remarks[group.metric] = "was not compared, as its members differ in unit or direction"
        else:
            rows, scale = [change.rows for change in changes], changes[0].scale
            differences = [change.difference for change in changes]
            difference = statistics.of_group(differences, rows, member_weights(group, rows), scale.unit)
            whole.metrics.append(MetricChange(group.metric, scale, sum(rows), difference))
        known[targets.Subject(name, None, group.metric)] = whole
        yield whole
