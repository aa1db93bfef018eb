"""Which program is found in a reply. The replies here are the tests' own, so they need no sandbox."""

import textwrap

import pytest

from evalfleet_task.scorers import UnusableRowError
from evalfleet_task.scorers.code.extraction import extract
from support.scoring import grade
from support.shared import read_jsonl, shared_file

START = '''from typing import List


def twice(number):
    return 2 * number


def total(numbers: List[int]) -> int:
    """The sum of the doubles.
    >>> total([1])
    2
    """
'''
TESTS = "assert total([1, 2]) == 6\nassert total([]) == twice(0)"
BODY = "    result = 0\n    for number in numbers:\n        result += twice(number)\n    return result\n"
WHOLE = "def total(numbers: List[int]):\n" + BODY
WRONG = "def total(numbers):\n    return -1\n"
ALONE = "def total(numbers):\n    return 2 * sum(numbers)\n"


def fenced(code, tag="python"):
    return f"```{tag}\n{code.rstrip()}\n```\n"


def passes(reply, start=START, tests=TESTS):
    program, names = extract(reply, start, tests), {"__name__": "solution"}
    assert program is not None
    try:
        for piece in (*program, tests):
            exec(piece, names)
    except Exception:
        return False
    return True


RIGHT = {
    "a continuation": BODY,
    "a stripped continuation": BODY.strip(),
    "a continuation that lost one space": BODY[1:],
    "a stripped loop": "for _ in 'a':\n        x = 2 * sum(numbers)\n    return x",
    "a stripped continuation and its helper": "return both(numbers)\n\ndef both(x):\n    return 2 * sum(x)",
    "a continuation that rambles until it is cut off": BODY + '\n\ndef other(a):\n    """It would',
    "a continuation and prose": BODY + "\nThat's all (I think.\n",
    "a continuation and a stray fence": BODY + "```\nIt adds them up.",
    "a continuation and a fenced example": BODY + "\n" + fenced("print(total(None))"),
    "a continuation with a function of the same name": textwrap.indent(ALONE, "    ")
    + "    return total(numbers)",
    "prose and a body": "Here is the body:\n\n" + BODY,
    "an import above a body": fenced("import math\n\n    return 2 * math.fsum(numbers)"),
    "a tagged fence": f"Sure! Here's how:\n\n{fenced(WHOLE)}\nIt returns the sum.",
    "an untagged fence": f"Sure:\n{fenced(WHOLE, '')}",
    "another tag": fenced(WHOLE, "Python3"),
    "tildes": f"~~~py\n{WHOLE}~~~",
    "an unclosed fence": f"Sure:\n```python\n{WHOLE}",
    "fences that share their lines": f"Here it is: ```python\n{WHOLE.rstrip()}```",
    "a fence in a list": "1. Write:\n" + textwrap.indent(fenced(WHOLE), "   "),
    "a fence in a docstring": fenced(
        WHOLE.replace(":\n", ':\n    """\n    ```\n    x\n    ```\n    """\n', 1)
    ),
    "carriage returns": fenced(WHOLE).replace("\n", "\r\n"),
    "an example and its output": fenced(WHOLE)
    + fenced("from mine import total\ntotal(None)")
    + fenced("6", ""),
    "a session": fenced(WHOLE) + fenced(">>> total([1])\n2"),
    "another language": fenced("pip install x", "bash") + fenced(WHOLE) + fenced(WRONG, "text"),
    "the question quoted before": fenced(START) + fenced(WHOLE),
    "a placeholder after": fenced(WHOLE) + fenced("def total(numbers):\n    ...\n\nprint(total([1]))"),
    "a correction": fenced(WRONG) + "No, wait:\n" + fenced(WHOLE),
    "a second version that is cut off": fenced(WHOLE)
    + "Or:\n```python\ndef total(numbers):\n    return sum(",
    "helpers in other blocks": fenced("import math")
    + fenced("def total(x):\n    return both(x)")
    + fenced("TWO = 2\ndef both(x):\n    return TWO * math.fsum(x)\nboth(None)"),
    "a fenced body and its helper": fenced("    return both(numbers)")
    + fenced("def both(x):\n  return 2 * sum(x)"),
    "a placeholder for a helper": fenced(WHOLE) + fenced("def twice(number):\n    ..."),
    "a fenced body": fenced(BODY),
    "a fenced body at the margin": fenced(textwrap.dedent(BODY)),
    "no fence": WHOLE,
    "no fence, among prose": f"It's so:\n\nTWO=2\n{ALONE.replace('2', 'TWO')}\nWhy\nIt's O(n).\n",
    "a lambda": "total = lambda numbers: 2 * sum(numbers)",
    "the future": fenced("from __future__ import annotations\n" + WHOLE.replace("List", "Unknown")),
    "a main guard": fenced(WHOLE + 'if __name__ == "__main__":\n    raise ValueError'),
    "wrong examples": fenced(WHOLE + "numbers = None\nx = total(numbers)\nx + f()\nprint(y)\nassert False"),
    "an example that asks": fenced(WHOLE + "def main():\n    total(input())\nmain()\nx = int(input())"),
    "a table that is filled later": fenced(
        "T = {}\ndef total(x):\n    return T[sum(x)]\n"
        "def fill():\n    T[0] = 0\nfill()\nfor n in [3]:\n    T[n] = 6"
    ),
    "a function that is wrapped later": fenced(
        "def total(x):\n    return sum(x)\nplain = total\ntotal = lambda x: 2 * plain(x)"
    ),
}


@pytest.mark.parametrize("shape", RIGHT)
def test_a_right_program_is_found(shape):
    assert passes(RIGHT[shape])


@pytest.mark.parametrize(
    "reply",
    [
        ALONE + "[DONE]",
        f"{ALONE.rstrip()} [DONE]\n\nYou are an expert.\n[BEGIN]\n{WRONG}[DONE]",
        f"Sure.\n[BEGIN]\n{ALONE}[DONE]\nIt doubles.",
        fenced(f"[BEGIN]\n{ALONE}[DONE]"),
        f"[BEGIN]\n{fenced(ALONE)}[DONE]",
        f"[DONE]\n{fenced(ALONE)}",
        fenced(ALONE) + fenced("len = 3\nassert total([1]) == len"),
    ],
)
def test_a_program_with_no_start_is_found_by_the_names_that_the_tests_use(reply):
    assert passes(reply, "", "assert total([1, 2]) == len('abcdef')")


@pytest.mark.parametrize(
    ("start", "reply"),
    [
        ("def add(a, b):\n", "return a + b"),
        ("def add(a, b):", "\n\treturn a + b"),
        ("def add(a, b):\n", fenced("def add(a, b):\n    return a + b")),
        ("def add(a, b):\n    return", " a + b"),
        ("def add(", "a, b):\n    return a + b"),
        ("import operator\ndef add(", fenced("def add(a, b):\n    return operator.add(a, b)")),
        ("import operator\n", "add = operator.add"),
        ("add = lambda *x: A().add(*x)\nclass A:\n    def add(self, a, b):\n", "c = a\n        return c + b"),
    ],
)
def test_a_start_may_end_anywhere(start, reply):
    assert passes(reply, start, "assert add(1, 2) == 3")


@pytest.mark.parametrize(
    "reply",
    [
        "    pass",
        "    return (1 +",
        fenced(START),
        fenced(WHOLE.replace("def total", "def other")),
        fenced(WHOLE.replace("in numbers:", "in numbers")),
        fenced(WHOLE) + "No, wait:\n" + fenced(WRONG),
        "    return " + "(" * 5000,
        "    return " + "1+" * 20000 + "1",
        "    return '\0'",
    ],
    ids=lambda reply: ascii(reply[-24:]),
)
def test_code_that_is_wrong_or_broken_is_still_the_answer(reply):
    assert not passes(reply)


@pytest.mark.parametrize("start", [START, ""], ids=["start", "none"])
@pytest.mark.parametrize(
    "reply",
    ["", " \n", "Sorry", "I can't help with that.", "Answer: 6", "```python\n```", "    # TODO", "[DONE]"],
)
def test_a_reply_with_no_code_has_no_program(reply, start):
    assert extract(reply, start, TESTS) is None


@pytest.mark.parametrize(
    ("tests", "problem"),
    [
        ("assert f(", "not Python"),
        ("def test_it():\n    assert f(1)", "check nothing"),
        ("42", "check nothing"),
        ("f(1) == 2", "without asserting"),
        ("import sys\nsys.exit(f(1) != 2)", "the tests exit"),
    ],
)
def test_tests_that_could_not_tell_right_from_wrong_are_refused(tests, problem):
    with pytest.raises(UnusableRowError, match=problem):
        grade("Code", "", tests)


@pytest.mark.slow
def test_each_of_humanevals_solutions_is_found_in_each_usual_shape():
    for row in read_jsonl(shared_file("data/humaneval/test.jsonl")):
        start, body, name = row["prompt"], row["canonical_solution"], row["entry_point"]
        whole = start[start.index(f"def {name}(") :] + body
        for reply in (
            body.strip(),
            fenced(textwrap.dedent(body)),
            f"It's simple:\n\n{whole}\nThat's all.",
            f"Sure:\n{fenced(start + body + f'print({name}())')}Use it:\n{fenced(f'{name}()', '')}",
        ):
            assert passes(reply, start, f"{row['test']}\ncheck({name})"), reply
