"""Gates: refusing those that could never be judged, and judging the others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from evalfleet_api.errors import InvalidInputError, PermanentError, StoreAwayError
from evalfleet_api.gates import Baseline, Gate, GateResult
from evalfleet_api.summary import Score
from evalfleet_task.deciding.baselines import Baselines, Earlier
from evalfleet_task.deciding.subjects import Subject, Subjects, by_subject
from evalfleet_task.store.plans import Plan
from evalfleet_task.store.storage import Storage

# In points. 70.0 less 68.0 must not exceed 2 for the way in which their sums were rounded.
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class _Check:
    """One gate on one model."""

    field: str
    gate: Gate
    model: str
    subject: Subject
    version: str

    def earlier(self, baselines: Baselines) -> Earlier | None:
        if self.gate.max_drop is None:
            return None
        baseline = self.gate.baseline or Baseline()
        wanted = (baseline.model or self.model, self.subject, self.version)
        return baselines.named(baseline.named, *wanted) if baseline.named else baselines.last_passed(*wanted)


class _Finding(NamedTuple):
    met: bool
    words: str
    # The bound lets the score through without having been applied.
    skipped: bool = False


def require_decidable(plan: Plan, work_dir: Storage) -> None:
    """Raises InvalidInputError for a group or a gate that would fail whatever the models answer."""
    baselines = Baselines(work_dir, plan.report.experiment)
    for check in _checks(plan):
        try:
            earlier = check.earlier(baselines)
        except PermanentError as error:
            raise InvalidInputError(f"{check.field}.baseline: {error}") from None
        other = check.gate.baseline.model if check.gate.baseline else None
        # Or the gate would wait for ever for a first passing score, and pass meanwhile.
        if earlier is None and other and all(model.name != other for model in plan.spec.models):
            problem = f"no experiment has passed with this score of a model {other}, and this run has none"
            raise InvalidInputError(f"{check.field}.baseline.model: {problem}; correct the name")


def judge_gates(plan: Plan, scores: Sequence[Score], work_dir: Storage) -> tuple[list[GateResult], list[str]]:
    """The verdicts, and a warning for each maxDrop that had nothing to go by."""
    baselines, known = Baselines(work_dir, plan.report.experiment), by_subject(scores)
    results, warnings = [], []
    for check in _checks(plan):
        value = known[check.model, check.subject].value
        try:
            earlier = check.earlier(baselines)
            findings = list(_findings(check, value, earlier))
        except StoreAwayError:
            # Another attempt can give the true verdict.
            raise
        except (PermanentError, OSError) as error:
            # It was there at planning. Its loss must cost the run its gate, and not its summary.
            earlier, findings = None, [_Finding(False, f"its baseline cannot be read: {error}")]
        compared = earlier if earlier and earlier.version == check.version else None
        result = GateResult(
            model=check.model,
            **check.subject._asdict(),
            value=value,
            min=check.gate.min,
            max_drop=check.gate.max_drop,
            baseline_experiment=compared.experiment if compared else None,
            baseline_value=compared.value if compared else None,
            passed=all(finding.met for finding in findings),
            reason="; ".join(finding.words for finding in sorted(findings, key=lambda finding: finding.met)),
        )
        results.append(result)
        warnings += [f"gate on {result.subject}: {finding.words}" for finding in findings if finding.skipped]
    return results, warnings


def _checks(plan: Plan) -> Iterator[_Check]:
    subjects = Subjects(plan.pairs, plan.spec.summary_groups or ())
    for number, gate in enumerate(plan.spec.gates or ()):
        field = f"spec.gates[{number}]"
        (subject,) = subjects.find(gate.dataset, gate.metric, field)
        for model in [gate.model] if gate.model else [model.name for model in plan.spec.models]:
            yield _Check(field, gate, model, subject, subjects.version(subject))


def _findings(check: _Check, value: float | None, earlier: Earlier | None) -> Iterator[_Finding]:
    if value is None:
        yield _Finding(False, "the score is withheld")
        return
    if (least := check.gate.min) is not None:
        met = value >= least - _TOLERANCE
        yield _Finding(met, f"{_shown(value, least)} {'reaches' if met else 'is below'} min {least:g}")
    if (allowed := check.gate.max_drop) is not None:
        yield _drop(check, value, allowed, earlier)


def _drop(check: _Check, value: float, allowed: float, earlier: Earlier | None) -> _Finding:
    if earlier is None:
        return _Finding(
            True, "maxDrop was not applied, as no experiment with this score has passed yet", True
        )
    if earlier.version != check.version:
        change = (
            f"{check.subject.dataset} has changed from version {earlier.version} "
            f"in {earlier.experiment} to {check.version}"
        )
        if check.gate.baseline and check.gate.baseline.when_changed == "Restart":
            return _Finding(True, f"maxDrop was not applied, as {change}", True)
        return _Finding(False, f"{change}; to begin again from this run, set baseline.whenChanged to Restart")
    drop, there = earlier.value - value, f"{earlier.value:.2f} in {earlier.experiment}"
    if drop <= _TOLERANCE:
        return _Finding(True, f"{value:.2f} is not below {there}")
    met = drop <= allowed + _TOLERANCE
    verdict = f"{'within' if met else 'more than'} maxDrop {allowed:g}"
    return _Finding(met, f"{value:.2f} is {_shown(drop, allowed)} below {there}, {verdict}")


def _shown(number: float, bound: float) -> str:
    """With the digits that it takes not to read as "60.00 is below 60"."""
    return f"{number:.6f}" if _TOLERANCE < abs(number - bound) < 0.01 else f"{number:.2f}"
