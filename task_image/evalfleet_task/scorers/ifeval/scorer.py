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
        verdicts, others = [], _loosened(output)
        for name, arguments in zip(reference.inputs[NAMES], reference.inputs[ARGUMENTS], strict=True):
            strictly = CHECKS[name](output, **arguments)
            loosely = strictly or any(CHECKS[name](text, **arguments) for text in others)
            verdicts.append({"id": name, "strict": strictly, "loose": loosely})
        strict, loose = (sum(verdict[way] for verdict in verdicts) for way in ("strict", "loose"))
        total = len(verdicts)
        values = (int(strict == total), strict / total, int(loose == total), loose / total)
        scores = dict(zip(self.metrics, values, strict=True))
        return Grade(f"{strict} of {total} followed", scores, {"instructions": verdicts})


def _loosened(output: str) -> list[str]:
    """The reply without a greeting line, a parting line or Markdown's asterisks, in every combination."""
    lines = output.split("\n")
    cuts = [output, *("\n".join(kept).strip() for kept in (lines[1:], lines[:-1], lines[1:-1]))]
    forms = dict.fromkeys(form for cut in cuts for form in (cut, cut.replace("*", "")))
    return [form for form in forms if form.strip() and form != output]
