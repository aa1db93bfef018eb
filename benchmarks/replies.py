"""How long it takes to read a reply of 100 KB, and one ten times as long: `python benchmarks/replies.py`."""

import json
import random
import time

from measuring import Figure, report

from evalfleet_api.scorers import Scorer
from evalfleet_task.scorers import Reference
from evalfleet_task.scorers.kinds import open_scorer

SIZE, GROWTH = 100_000, 10
TARGET_MS = 5
ANSWERS = {"Number": "18", "Option": "B", "ShortAnswer": "Oslo", "Math": "18"}
CHOICES = ("Lisbon", "Oslo", "Vienna", "Dublin")
SHAPES = {
    "answer at the end": lambda working, answer: f"{working}\n\nThe answer is **{answer}**.",
    "answer at the start": lambda working, answer: f"The answer is **{answer}**.\n\n{working}",
    "answer in JSON": lambda working, answer: json.dumps({"reasoning": working, "answer": answer}),
    "no answer": lambda working, answer: working,
}


def working_of(size):
    draw, steps, length = random.Random(0), [], 0
    while length < size:
        one, other = draw.randint(2, 99), draw.randint(2, 99)
        steps.append(
            f"### Step {len(steps) + 1}\n\n"
            f"The shop’s next order has **{one} boxes**, and each holds {other} pens.\n\n"
            f"- That makes \\({one} \\times {other} = {one * other}\\) pens in this order.\n"
            "- None is left over.\n"
        )
        length += len(steps[-1])
    return "\n".join(steps)


def milliseconds(scorer, reply, reference):
    """The least of several, as the first compiles the patterns."""
    times = []
    for _ in range(10):
        began = time.process_time()
        scorer.grade(reply, reference)
        times.append(time.process_time() - began)
    return 1000 * min(times)


def figures():
    short, long = working_of(SIZE), working_of(SIZE * GROWTH)
    for kind, answer in ANSWERS.items():
        scorer, reference = open_scorer(Scorer(type=kind)), Reference(answer, CHOICES)
        for name, shape in SHAPES.items():
            ours, longer = (milliseconds(scorer, shape(text, answer), reference) for text in (short, long))
            target, met = f"{TARGET_MS} ms, {GROWTH} times", ours < TARGET_MS and longer < GROWTH * ours
            result = f"{longer / ours:.1f} times"
            yield Figure(f"{kind}, {name}", f"{ours:.1f} ms", f"{longer:.1f} ms at 1 MB", result, target, met)
        scorer.close()


if __name__ == "__main__":
    report(list(figures()))
