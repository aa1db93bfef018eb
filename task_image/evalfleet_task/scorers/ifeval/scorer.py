"""The IFEval scorer, which combines the checks into four metrics."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

from evalfleet_task.scorers.base import Grade, Reference, TextScorer
from evalfleet_task.scorers.ifeval.checks import CHECKS
from evalfleet_task.scorers.ifeval.instructions import ARGUMENTS, NAMES, checked_inputs


class IFEvalScorer(TextScorer):
    metrics = (
        "prompt_level_strict_acc",
        "inst_level_strict_acc",
        "prompt_level_loose_acc",
        "inst_level_loose_acc",
    )
    needs_answer = False
    inputs: ClassVar[Mapping[str, str]] = {NAMES: "{{ instruction_id_list }}", ARGUMENTS: "{{ kwargs }}"}

    def prepare(self, reference: Reference) -> Reference:
        return replace(reference, inputs=checked_inputs(reference.inputs))

    def weights(self, reference: Reference) -> Mapping[str, float]:
        return dict.fromkeys(("inst_level_strict_acc", "inst_level_loose_acc"), len(reference.inputs[NAMES]))

    def grade(self, output: str, reference: Reference) -> Grade:
        if not output.strip():
            return self.unparsed()
        names, others = reference.inputs[NAMES], _loosened(output)
        strict, loose = [], []
        for name, arguments in zip(names, reference.inputs[ARGUMENTS], strict=True):
            check = CHECKS[name]
            strict.append(check(output, **arguments))
            loose.append(strict[-1] or any(check(text, **arguments) for text in others))
        scores = (int(all(strict)), sum(strict) / len(names), int(all(loose)), sum(loose) / len(names))
        verdicts = [
            {"id": name, "strict": strictly, "loose": loosely}
            for name, strictly, loosely in zip(names, strict, loose, strict=True)
        ]
        return Grade(
            f"{sum(strict)} of {len(names)} followed",
            dict(zip(self.metrics, scores, strict=True)),
            {"instructions": verdicts},
        )


def _loosened(output: str) -> list[str]:
    """The reply without a greeting line, a parting line or Markdown's asterisks, in every combination."""
    lines = output.split("\n")
    cuts = [output, *("\n".join(kept).strip() for kept in (lines[1:], lines[:-1], lines[1:-1]))]
    forms = dict.fromkeys(form for cut in cuts for form in (cut, cut.replace("*", "")))
    return [form for form in forms if form.strip() and form != output]
