"""Gates: refusing those that could never be judged, and judging the others."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from evalfleet_api.errors import InvalidInputError, PermanentError, StoreAwayError
from evalfleet_api.gates import Baseline, Gate, GateResult
from evalfleet_api.summary import Score
from evalfleet_api.text import listing
from evalfleet_store.storage import Storage
from evalfleet_task.grading.launches import StoredLaunch
from evalfleet_task.summary.baselines import Baselines, Earlier, Wanted
from evalfleet_task.summary.targets import by_subject, subjects_of

# In points. 70.0 less 68.0 must not exceed 2 for the way in which their sums were rounded.
_TOLERANCE = 1e-9


_RESTART = "to begin again from this run, set baseline.whenChanged to Restart"


@dataclass(frozen=True)
class _Check:
    """One gate on one model."""

    field: str
    gate: Gate
    model: str
    # The same score, of the baseline's model.
    wanted: Wanted

    @property
    def baseline(self) -> Baseline:
        return self.gate.baseline or Baseline()

    def earlier(self, baselines: Baselines) -> Earlier | None:
        if self.gate.max_drop is None:
            return None
        name = self.baseline.named
        return baselines.named(name, self.wanted) if name else baselines.last_passed(self.wanted)


class _Finding(NamedTuple):
    met: bool
    words: str
    # The bound lets the score through without having been applied.
    skipped: bool = False
    # The experiment and the score that it was compared with.
    against: tuple[str, float] | None = None


def require_decidable(launch: StoredLaunch, work_dir: Storage) -> None:
    """Raises InvalidInputError for a group or a gate that is ambiguous, or could never pass."""
    baselines = Baselines(work_dir, launch.experiment)
    for check in _checks(launch):
        if (least := check.gate.min) and least <= 1 and check.gate.unit is None:
            raise InvalidInputError(
                f"{check.field}.min: scores go from 0 to 100, so {least:g} would pass nearly any. Write "
                f"{100 * least:g} for {100 * least:g}%, or add `unit: Points` for {least:g} of 100"
            )
        try:
            earlier = check.earlier(baselines)
            if earlier and check.baseline.named:
                earlier.require_value()
        except PermanentError as error:
            raise InvalidInputError(f"{check.field}.baseline: {error}") from None
        other = check.baseline.model
        if earlier is None and other and all(model.name != other for model in launch.plan.spec.models):
            problem = f"no experiment has passed with this score of a model {other}, and this run has none"
            raise InvalidInputError(f"{check.field}.baseline.model: {problem}; correct the name")


def judge_gates(
    launch: StoredLaunch, scores: Sequence[Score], work_dir: Storage, on_line: Callable[[], object]
) -> tuple[list[GateResult], list[str]]:
    """The verdicts, and a warning for each maxDrop that had nothing to go by.

    `on_line` is called for each row of a baseline that is graded again.
    """
    baselines, known = Baselines(work_dir, launch.experiment), by_subject(scores)
    results, warnings = [], []
    for check in _checks(launch):
        value = known[check.model, check.wanted.subject].value
        try:
            findings = list(_findings(check, value, baselines, on_line))
        except StoreAwayError:
            # Another attempt can give the true verdict.
            raise
        except Exception as error:
            # Its loss, or a scorer's fault on its answers, must cost the run its gate and not its summary.
            findings = [_Finding(False, f"its baseline cannot be read: {error}")]
        there, before = next((finding.against for finding in findings if finding.against), (None, None))
        result = GateResult(
            model=check.model,
            **check.wanted.subject._asdict(),
            value=value,
            min=check.gate.min,
            max_drop=check.gate.max_drop,
            baseline_experiment=there,
            baseline_value=before,
            passed=all(finding.met for finding in findings),
            reason="; ".join(finding.words for finding in sorted(findings, key=lambda finding: finding.met)),
        )
        results.append(result)
        warnings += [f"gate on {result.subject}: {finding.words}" for finding in findings if finding.skipped]
    return results, warnings


def _checks(launch: StoredLaunch) -> Iterator[_Check]:
    spec, subjects = launch.plan.spec, subjects_of(launch)
    graders = {pair.dataset: launch.graded(pair).grader for pair in launch.plan.pairs}
    for number, gate in enumerate(spec.gates or ()):
        field = f"spec.gates[{number}]"
        (subject,) = subjects.find(gate.dataset, gate.metric, field)
        own = {name: graders[name] for name in subjects.datasets(subject)}
        for model in [gate.model] if gate.model else [model.name for model in spec.models]:
            there = (gate.baseline and gate.baseline.model) or model
            yield _Check(field, gate, model, Wanted(there, subject, subjects.version(subject), own))


def _findings(
    check: _Check, value: float | None, baselines: Baselines, on_line: Callable[[], object]
) -> Iterator[_Finding]:
    if value is None:
        yield _Finding(False, "the score is withheld")
        return
    if (least := check.gate.min) is not None:
        met = value >= least - _TOLERANCE
        yield _Finding(met, f"{_shown(value, least)} {'reaches' if met else 'is below'} min {least:g}")
    if (allowed := check.gate.max_drop) is None:
        return
    earlier = check.earlier(baselines)
    if earlier is None and baselines.is_first_run():
        yield _Finding(True, "maxDrop was not applied, as this is the work directory's first run", True)
    elif earlier is None:
        models = baselines.models_with(check.wanted.subject)
        remedy = f"if it was renamed, set baseline.model to one of {listing(models)}; " if models else ""
        lack = f"no earlier run has passed with this score of {check.wanted.model}"
        yield _without_baseline(check, lack, remedy)
    elif not earlier.is_comparable:
        change = f"from version {earlier.version} in {earlier.experiment} to {check.wanted.version}"
        yield _without_baseline(check, f"{check.wanted.subject.dataset} has changed {change}")
    else:
        try:
            before = earlier.value(on_line)
        except InvalidInputError as error:
            yield _without_baseline(check, str(error))
        else:
            yield _drop(value, allowed, earlier, before)


def _without_baseline(check: _Check, why: str, remedy: str = "") -> _Finding:
    if check.baseline.when_changed == "Restart":
        return _Finding(True, f"maxDrop was not applied, as {why}", True)
    return _Finding(False, why if check.baseline.named else f"{why}; {remedy}{_RESTART}")


def _drop(value: float, allowed: float, earlier: Earlier, before: float) -> _Finding:
    drop, against = before - value, (earlier.experiment, before)
    there = f"{before:.2f} in {earlier.experiment}" + (" (graded again)" if earlier.has_other_grader else "")
    if drop <= _TOLERANCE:
        return _Finding(True, f"{value:.2f} is not below {there}", against=against)
    met = drop <= allowed + _TOLERANCE
    verdict = f"{'within' if met else 'more than'} maxDrop {allowed:g}"
    return _Finding(met, f"{value:.2f} is {_shown(drop, allowed)} below {there}, {verdict}", against=against)


def _shown(number: float, bound: float) -> str:
    """With the digits that it takes not to read as "60.00 is below 60"."""
    return f"{number:.6f}" if _TOLERANCE < abs(number - bound) < 0.01 else f"{number:.2f}"
