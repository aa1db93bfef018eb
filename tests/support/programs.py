"""Users' programs for tests, and an endpoint's side of their conversations."""

import textwrap

from support.endpoint import question_of

# Each turn adds one to the model's last answer, so a right run ends at `number + 5`.
FIVE_TURNS = """
def evaluate(row):
    talk, value = [], row["number"] * 100
    for turn in range(5):
        talk.append({"role": "user", "content": f"Add one to {value}"})
        answer = yield Ask(talk)
        talk.append(answer.message)
        value = answer.text
    return Grade(answer.text, {"accuracy": answer.text == str(row["number"] * 100 + 5)})
"""


def adds_one(body):
    return str(int(question_of(body).split()[-1]) + 1)


def program(folder, source, name="quiz", **fields):
    """Writes the file, whose first line is the import, and gives a dataset that uses its `evaluate`."""
    head = "import random, sys, time; from evalfleet import Ask, Grade, Metric, metrics"
    (folder / f"{name}.py").write_text(head + textwrap.dedent(source))
    return {"name": name, "path": "quiz.jsonl", "program": f"{name}.py:evaluate"} | fields
