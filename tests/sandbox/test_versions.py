"""Which version of a function is a reply's answer, and what around it is only a demo."""

import pytest

from evalfleet_task.scorers.code.extraction import extract

START = 'def total(numbers):\n    """The sum of the doubles."""\n'
TESTS = "assert total([1, 2]) == 6\nassert total([]) == 0"
RIGHT, WRONG = "2 * sum(numbers)", "sum(numbers) - 1"


def fenced(code):
    return f"```python\n{code.rstrip()}\n```"


def passes(reply, start=START):
    def refuse(*_):
        raise EOFError

    names = {"__name__": "solution", "input": refuse, "open": refuse}
    try:
        for piece in (*extract(reply, start, TESTS), TESTS):
            exec(piece, names)
    except (Exception, SystemExit):
        return False
    return True


def written(shape, answer, other):
    """<A> is the answer and <O> another version; <a> and <o> have no fence, and <=a> is just the value."""
    for letter, value in (("a", answer), ("o", other)):
        function = f"def total(numbers):\n    return {value}"
        shape = shape.replace(f"<{letter.upper()}>", f"\n{fenced(function)}\n")
        shape = shape.replace(f"<{letter}>", function).replace(f"<={letter}>", value)
    return shape


ASIDES = [
    "A common mistake is this, which repeats the list:",
    "A common mistake is to subtract. That looks like this:",
    "A common mistake is to subtract one.\n\nFor example:",
    "### Common Pitfall\n\nIt is easy to subtract one here, as in:",
    "**Incorrect:**",
    "❌ Wrong",
    "Don't do this:",
    "Note that you should **not** write it like this:",
    "What NOT to do:",
    "Avoid this common mistake:",
    "You might be tempted to write:",
    "Beginners often write the following instead of a sum:",
    "The following would not work:",
    "This would be wrong:",
    "Be careful, this version fails on an empty list:",
    "For contrast, here's a buggy implementation:",
    "Unlike the correct version above, this one is wrong:",
    "Here is a version that looks right but is wrong:",
    "Your original code was:",
    "For comparison, this is the code before the fix:",
    "Compare this with the original, which was wrong:",
    "instead of:",
    "If you have a GPU, you could also use CuPy:",
    "If you have a GPU, install CuPy:\n```bash\npip install cupy\n```\nThen:",
    "This doesn't handle nested lists. If you need that, use:",
    "If NumPy is available, an optimized version is:",
    "Alternatively, with `reduce`:",
    "It runs in O(n).\n\n## Alternative approach\n\nThis uses a generator, which saves memory.",
    "You can also write it recursively:",
    "Another way:",
    "Or, more briefly:",
    "As a one-liner:",
    "Optional: with validation",
    "Just for fun, a recursive take:",
    "The naive approach is slower:",
    "Writing `sum(numbers) - 1` is a mistake:",
    "A frequent error is to subtract one, like so:",
    "If you have a GPU, use this:",
    "For very large inputs, you could use NumPy:",
    "### Alternative\nAn optimized version:",
    "常见错误写法：",
    "也可以这样写：",
]
CORRECTIONS = [
    "",
    "That repeats the list. Fixed:",
    "Wait, that's wrong:",
    "That is wrong:",
    "Oops, this is wrong:",
    "Sorry, I made a common mistake there:",
    "I accidentally skipped the first item. Again:",
    "That is a common mistake. The correct version is:",
    "To avoid the common mistake of skipping zero, write:",
    "A common mistake is to skip zero, so we check for it:",
    "A common mistake is to skip zero. Here is a version that handles it:",
    "The buggy version above skips zero. Try:",
    "The code above is incorrect because it skips zero:",
    "This fails for negative numbers. Another approach:",
    "However, this is too slow. Alternatively:",
    "Hmm, let me try another way:",
    "This would fail for an empty list, so:",
    "This version fails on an empty list, so we need a guard:",
    "Don't use that. Use this instead:",
    "Here is a more efficient version:",
    "We can simplify this:",
    "This avoids a common mistake.\n\nHere is the same with better names:",
    "You could also use a loop, but that is longer.\n\nHere is the function with a docstring:",
    "Alternatively, and this is my final answer:",
    "Here's an alternative that fixes the empty case:",
    "For reference, here is the complete code:",
    "It should raise an error for wrong input:",
    "There is one bug in my code, the sign:",
    "Running it:\n```python\nprint(total([1]))\n```\nThat gives the wrong result. Another attempt:",
    "That's the wrong approach. Using a sum:",
    "The previous code contained a common error. Here it is again:",
    "Wrong. Doubling:",
    "Since we don't use this variable, remove it:",
    "Making the `key` optional:",
    "This has a flaw: it subtracts. An alternative that doesn't:",
    "This fails:\n```text\nAssertionError\n```\nTry again:",
    "上面的代码有问题，修正如下：",
]
SHAPES = [
    *(f"Here is the function:<A>\n{words}<O>" for words in ASIDES),
    *(f"Here is the function:<O>\n{words}<A>" for words in CORRECTIONS),
    "A common mistake is:<O>\nThe right way:<A>",
    "Don't write this:<O>\nWrite this:<A>",
    "Buggy:<O>\nFixed:<A>\nAnother common mistake:<O>",
    "### Wrong approach<O>### Using a sum<A>",
    "If you want the sum, you could write:<A>\nOr:<O>",
    "A first attempt:<O>\nAnother way:<A>",
    "A naive solution is enough:<A>\nIf you have a GPU:<O>",
    "<A>\nCompare:<O>\nThis is wrong, as it subtracts.",
    "<A>\nNow look at this.<O>\nDon't do that!",
    "<O>\nFaster:<A>\nNote that this fails if the input is no list.",
    "<O>\nFixed:<A>\nThis is a common mistake.",
    "<O>\nAlternatively:<A>\nI recommend this version.",
    "<O>\nAlternatively:<A>\nI would go with the second one.",
    "<A>\nWith a loop:<O>\nI'd stick with the first version.",
    "<A>\nWait, maybe:<O>\nNo, the first version was right.",
    "<A>\nWith a loop:<O>\nThe second version is wrong.",
    "<O>\nFaster:<A>\nUse the first version if speed does not matter.",
    "<O>\nFaster:<A>\nDo not use the first version.",
    "**Option 1 (recommended)**<A>**Option 2**<O>",
    "Final answer:<A>\nWith NumPy:<O>",
    "Final answer:<O>\nHmm, not quite.<A>",
    "<A>\n## Common mistakes\n\n### Subtracting<O>\nIt is off by one.\n### Forgetting the factor<O>",
    "<A>\nSome common mistakes:\n\n1. Subtracting:<O>2. Forgetting the factor:<O>",
    "## Common mistakes\n1. Subtracting:<O>\n## With a sum<A>",
    "<A>```python\n# WRONG: off by one\n<o>\n```",
    "<A>```python\n<o>  # BUG: off by one\n```",
    "<O>Fixed:\n```python\n<a>  # BUG: it subtracted\n```",
    "<O>```python\n# Returns 0 if the input is wrong\n<a>\n```",
    "```python\n# Correct\n<a>\n\n# Common mistake\n<o>\n```",
    "```python\n# Buggy version\n<o>\n\n# Fixed version\n<a>\n```",
    "```python\n<a>\n\n# Alternative using a loop\n<o>\n```",
    "```python\n<o>\n\n<a>\n```",
    "<a>\n\nA common mistake is this one:\n\n<o>",
    "<a>\n\nA common mistake is this one:<O>",
    "Draft:<O>That is off by one. Fixed:\n\n<a>",
    "    return <=a>\n\nA common mistake is this:<O>",
    "Don't do this:<O>Do this:\n```python\n    return <=a>\n```",
    "<O>That is wrong. The body should be:\n```python\nreturn <=a>\n```",
    "<A>The right way to end it is this line:\n```python\nreturn <=a>\n```",
    "<A>To be safe, fix `None` by adding:\n```python\nif numbers is None:\n    return 0\n```",
    "```python\ndef both(numbers):\n    return <=a>\n```\n```python\ndef total(x):\n    return both(x)\n```\n"
    "A common mistake in such helpers:\n```python\ndef both(numbers):\n    return <=o>\n```",
    "```python\ndef both(numbers):\n    return <=o>\ndef total(x):\n    return both(x)\n```\n"
    "Oops, the helper should be:\n```python\ndef both(numbers):\n    return <=a>\n```",
]


@pytest.mark.parametrize("shape", SHAPES)
def test_the_replys_words_choose_the_version_whichever_is_right(shape):
    assert passes(written(shape, RIGHT, WRONG))
    assert not passes(written(shape, WRONG, RIGHT))


@pytest.mark.parametrize("words", ["Fixed:", "More briefly:"])
def test_an_answer_that_does_not_parse_is_not_replaced_by_its_draft(words):
    assert not passes(written(f"<O>{words}<A>", "(2 * sum(numbers)", RIGHT))
    assert not passes(written(f"<O>{words}<A>", "2 ** * sum(numbers)", RIGHT))


def test_a_counter_example_does_not_stand_in_for_an_answer_with_another_name():
    reply = written("Don't do this:<O>The correct way:", WRONG, RIGHT)
    assert not passes(f"{reply}\n" + fenced("def solve(numbers):\n    return -1"))


SOLUTION = f"def total(numbers):\n    return {RIGHT}\n"


@pytest.mark.parametrize(
    "demo",
    [
        "import sys\ndata = sys.stdin.read().split()\nn = int(data[0])\nprint(total([n]))",
        "numbers = [int(line) for line in open('numbers.txt')]\nprint(total(numbers))",
        "with open('in.txt') as file:\n    rows = file.readlines()",
        "import absent\nframe = absent.load('x.csv')\nabsent.plot(total(frame))",
        "import argparse\np = argparse.ArgumentParser()\np.add_argument('n')\np.parse_args([])",
        "import sys\nsys.exit(0)",
        "raise SystemExit",
        "while True:\n    try:\n        line = input()\n    except EOFError:\n        continue",
        "total = total([1, 2])\nprint(total)",
        "sum = total([1, 2])",
        "from solution import total\nassert total([1]) == 3",
        "import absent\n@absent.route('/')\ndef page():\n    return total([1])\nabsent.run()",
        "import absent\nclass Check(absent.Case):\n    def test(self):\n        assert total([])",
        "cases = load_cases()\nfor case in cases:\n    print(total(case))",
    ],
)
@pytest.mark.parametrize("start", [START, ""], ids=["start", "none"])
def test_a_demo_does_not_fail_the_solution(demo, start):
    assert passes(fenced(SOLUTION + demo), start)
    assert not passes(fenced(SOLUTION.replace(RIGHT, WRONG) + demo), start)


def test_an_import_above_the_solution_goes_only_with_its_demo():
    assert passes(fenced(f"import absent\n{SOLUTION}absent.plot(total([1]))"))
    assert not passes(fenced(f"import absent\n{SOLUTION}"))


@pytest.mark.parametrize(
    "set_up",
    [
        "T = {0: 0, 3: 6}",
        "T = {}\nfor i in (0, 3):\n    v = 2 * i\n    T[i] = v",
        "T = {}\ndef fill(table):\n    table.update({0: 0, 3: 6})\nfill(T)",
        "def build():\n    global T\n    T = {0: 0, 3: 6}\n    print('built')\nbuild()",
        "T = {0: 0}\nalias = T\nalias[3] = 6",
        "T = {0: 0}\ndef enter(f):\n    T[3] = f()\n@enter\ndef six():\n    return 6",
        "try:\n    from absent import T\nexcept ImportError:\n    T = {0: 0, 3: 6}",
        "T = {}\nstep = 0\nfor i in range(4):\n    T[i] = step\n    step += 2",
    ],
)
def test_set_up_stays_wherever_it_stands(set_up):
    solution = "def total(numbers):\n    return T[sum(numbers)]\n"
    demo = "\nv = int(input())\nfor i in range(v):\n    print(total([i]))"
    assert passes(fenced(solution + set_up + demo))
    assert passes(fenced(f"{set_up}\n{solution}{demo}"))
    if "global" not in set_up and "@" not in set_up:
        assert passes(f"{fenced(set_up)}\nThen:\n{fenced(solution + demo)}")


@pytest.mark.parametrize("setting", ["sys.setrecursionlimit(10**5)", "decimal.getcontext().prec = 50"])
def test_a_setting_of_the_interpreter_stays(setting):
    assert setting in extract(fenced(f"import sys, decimal\n{SOLUTION}{setting}"), START, TESTS)[-1]


def test_a_solution_that_depends_on_its_input_fails():
    assert not passes(fenced(SOLUTION.replace("2", "factor") + "factor = int(input())"))
