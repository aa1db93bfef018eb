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


ON_A_LOCAL_MODEL = """
def evaluate(row):
    talk = []
    for turn in range(5):
        talk.append({"role": "user", "content": f"{row['number']} and {turn}"})
        talk.append((yield Ask(talk)).message)
    return Grade(talk[-1]["content"], {"accuracy": len(talk) == 10})
"""


def pausing_in(folder):
    """ON_A_LOCAL_MODEL, whose row 20 waits before its fourth turn until the folder has a file `released`."""
    pause = f"""
from pathlib import Path
def pause(row, turn, folder=Path({str(folder)!r})):
    while (row["number"], turn) == (20, 3) and not (folder / "released").exists():
        (folder / "held").touch()
        time.sleep(0.05)
"""
    return ON_A_LOCAL_MODEL.replace("range(5):", "range(5):\n        pause(row, turn)") + pause
