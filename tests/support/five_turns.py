"""A program of five turns for support.endpoint.doubles, which gets three rows in four right."""

TURNS = 5
# A turn's number is the row's, plus this for each earlier turn.
STEP = 1000
SOURCE = f"""
from evalfleet import Ask, Grade


def five_turns(row):
    talk, right = [], 0
    for turn in range({TURNS}):
        number = row["number"] + {STEP} * turn
        talk.append({{"role": "user", "content": f"Double {{number}}"}})
        answer = yield Ask(talk)
        talk.append(answer.message)
        right += answer.text == f"The answer is {{2 * number}}."
    return Grade(answer.text, {{"accuracy": right == {TURNS}}})
"""


def five_turns(**fields):
    return {"name": "quiz", "path": "quiz.jsonl", "program": "turns.py:five_turns"} | fields
