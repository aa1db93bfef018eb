import os
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from evalfleet_api.errors import InvalidInputError
from evalfleet_task.scorers import Reference, UnusableRowError
from evalfleet_task.scorers.maths import worker
from support import scoring
from support.endpoint import completion, question_of
from support.manifests import served
from support.shared import read_jsonl, shared_file, write_jsonl
from support.stages import Stages


@pytest.fixture(scope="module")
def grade():
    """One scorer for all, as each starts a process."""
    scorer = scoring.scorer("Math")
    return lambda output, gold, *others: scorer.grade(output, scorer.prepare(Reference(gold, (), others)))


def workers():
    return {child for child in psutil.Process().children() if "maths.algebra" in " ".join(child.cmdline())}


@pytest.mark.parametrize("gold", ["[1,4)", r"\boxed{[1,4)}"])
def test_a_box_is_unwrapped_on_both_sides(grade, gold):
    assert grade(r"So the range is \boxed{[1,4)}", gold).scores == {"accuracy": 1}


@pytest.mark.parametrize(
    ("output", "extracted"),
    [
        (r"First \boxed{3}. No, that is off: $\boxed{\frac{1}{2}}$.", r"\frac{1}{2}"),
        (r"So $\boxed 5$ it is.", "5"),
        (r"So \boxed 5. Then 6.", "5"),
        (r"$\boxed9$", "9"),
        (r"\fbox{12}", "12"),
        (r"\boxed{{(1, \frac{1}{2})}}", r"(1, \frac{1}{2})"),
        (r"\boxed{{1}+{2}}", "{1}+{2}"),
        (r"\boxed{\boxed{12}}", "12"),
        (r"\boxed{\left\{ 1 \right.}", r"\left\{ 1 \right"),
        (r"\boxed{4}, as I was to use \boxed{}.", "4"),
        (r"$x = \boxed{1}$ or $x = \boxed{-2}$", "1, -2"),
        (r"\boxed{1} and \boxed{1}", "1"),
        (r"\boxed{1} is the first, and the sum is \boxed{3}", "3"),
        (r"\boxed{5}. The answer is 1 more than before.", "5"),
        (r"Final Answer: The final answer is $\sqrt{2}$. I hope it is correct.", r"\sqrt{2}"),
        ("The answer is:\n\\[\nx + 1\n\\]\nas 2 shows.", "x + 1"),
        ("The answer is **3/4**.", "3/4"),
        ("**Answer:** 2.5 apples\nThat took 3 steps.", "2.5"),
        ("The answer is 5 because 2 + 3 = 5, not 6.", "5"),
        ("The answer is 5, since 6 is too large.", "5"),
        ("The answer is 5 paths.", "5"),
        ("The answer is 2ab + c.", "2ab + c"),
        ("The answer is $1$ and $2$.", "1 and 2"),
        ("The answer is 3. Oh, the answer is 4.", "4"),
        ("所以答案是 $2\\pi$。", r"2\pi"),
        ("2 + 3 = 5\n#### 5", "5"),
        ("<answer>x^2</answer>", "x^2"),
        (" 42\n", "42"),
        ("$x = 3$.", "x = 3"),
        ("\\boxed{18}\n\nProblem:\nWhat is 2 + 3?\n\nSolution: \\boxed{5}", "18"),
        ("**Problem:** What is 2 + 3?\n\nIt is \\boxed{5}.", "5"),
        ("I cannot say.\n\nProblem:\nWhat is 2 + 3?\n\nSolution: \\boxed{5}", None),
        ("We have $x = 5$, and so $y = 7$", None),
        ("2x + 3 = 7", None),
        ("x = 5\ny = 7", None),
        ("Answer: $x = 7$ gives nothing, so we try", None),
        ("#### 1. Expand the square\nWe get", None),
        ("Let us see if the answer is 7. We", None),
        ("The answer is 7? Let me check", None),
        ("The answer is 7. No, the answer is not 7.", None),
        ("The answer is a multiple of 7.", None),
        ("The answer is 7 times the radius.", None),
        ("The answer is 7 +", None),
        ("The answer is unclear.", None),
        (r"\boxed{7}. No: it is \boxed{\frac{7}{", None),
        ("The answer is 7. Wait, the answer is six.", None),
        ("The answer is:\n7. First we add", None),
        ("**Final Answer**\n\n5", "5"),
        ("I do not know", None),
        ("", None),
    ],
)
def test_only_a_final_answer_is_read(grade, output, extracted):
    assert grade(output, extracted or "7").extracted == extracted


EQUAL = [
    ("33", "033"),
    ("033", r"\textbf{33}"),
    ("33", "33.0"),
    ("33", "m + n = 33"),
    (r"\frac{17}{50}", r"\dfrac{17}{50}"),
    (r"\frac43", "4/3"),
    (r"\frac43", r"1.\overline{3}"),
    (r"1\frac{4}{5}", "1.8"),
    (r"1\frac{4}{5}", "1 4/5"),
    (".0000672", r"6.72 \times 10^{-5}"),
    ("1200", "1.2e3"),
    (r"\frac{\sqrt{3}}{3}", r"\frac{1}{\sqrt3}"),
    (r"\frac{\pi}{2}", "0.5π"),
    (r"2\sqrt{5}", "sqrt(20)"),
    ("(a+5)(b+2)", "ab + 2a + 5b + 10"),
    ("6 - 5i", r"-5\mathrm{i} + 6"),
    ("2 + 5i", "5.0i + 2.0"),
    ("-8", r"\det A = -8"),
    ("1", r"2\left(\frac12\right)"),
    ("3", r"\log_2(8)"),
    ("12", r"12^{\text{th}}"),
    ("5", r"5 \text{ km}\text{ per hour}"),
    ("5", r"5 \text{ months}"),
    ("x=5", "5"),
    ("y = 2x + 3", "2x - y + 3 = 0"),
    (r"10,\!080", "10080"),
    (r"\$32,\!348", "32,348"),
    ("58,500", r"58{,}500"),
    (r"\$18.90", r"18.9 \text{ dollars}"),
    ("5000000", r"5 \text{ million}"),
    (r"864 \mbox{ inches}^2", "864"),
    (r"15\mbox{ cm}^2", r"15 \text{ square centimeters}"),
    ("15", r"\text{15 apples}"),
    (r"90^\circ", "90"),
    (r"\frac{270}7\text{ degrees}", r"\frac{270}{7}^{\circ}"),
    (r"50\%", "50"),
    ("0.125", r"12.5\%"),
    (r"\frac13", r"33\frac{1}{3}\%"),
    ("52_8", "52_{8}"),
    ("52_8", "52"),
    (r"\text{Evelyn}", "evelyn"),
    (r"\text{east}", r"\textbf{East}"),
    (r"\text{(C)}", "C"),
    (r"\text{(C)}", r"\textbf{(C)}\ \text{Plane}"),
    ("1,-2", "-2, 1"),
    ("1,-2", r"\{-2, 1\}"),
    ("1,-2", r"x = 1 \text{ or } x = -2"),
    (r"1 \pm \sqrt{19}", r"1 - \sqrt{19}, 1 + \sqrt{19}"),
    (r"\left( \frac{3}{2}, -13 \right)", "(1.5,-13)"),
    ("(6,31,-1)", "6, 31, -1"),
    (r"x \in [-2,7]", "[-2, 7]"),
    ("(3,4]", r"3 < x \le 4"),
    (r"(-\infty, 2) \cup (3, \infty)", "(3,∞) ∪ (-∞,2)"),
    (r"\begin{pmatrix} 1/5 \\ -18/5 \end{pmatrix}", r"\begin{bmatrix}0.2\\-\frac{18}{5}\end{bmatrix}"),
]
DIFFERENT = [
    ("7", "37"),
    ("-7", "7"),
    ("33", "330"),
    ("7", "7, 8"),
    ("7", r"7 \text{ or more}"),
    (r"\frac13", "0.333333"),
    (r"\pi", "3.141593"),
    (".0000672", "0.000067"),
    ("0", r"1 \times 0.0000001"),
    (r"\frac{1}{2^{999}}", r"\frac{1}{2^{998}}"),
    (r"\frac{11}{2}", "1 1/2"),
    ("5", "2(3)"),
    ("5", "(2)(3)"),
    ("5", r"x = 6 \\ y = 5"),
    ("4:30", "2:15"),
    ("2", r"2\text{ thirds}"),
    ("2", "2m"),
    ("4", "4 t"),
    ("5", r"5 \text{ million}"),
    (r"5 \text{ cm}", r"5 \text{ m}"),
    (r"4:30 \text{ p.m.}", r"4:30 \text{ a.m.}"),
    (r"50\%", r"0.5\%"),
    ("50", r"0.5\%"),
    ("52_8", "52_9"),
    ("52_8", "42"),
    (r"\text{east}", "seat"),
    (r"\text{(C)}", r"\text{(B)}"),
    (r"\text{(C)}", r"\text{(C) or (B)}"),
    ("[1,4)", "[1,4]"),
    ("[1,4)", "(1,4)"),
    ("(2,1)", "(1,2)"),
    ("(2,1)", "[2,1]"),
    ("(1,2)", r"\{1,2\}"),
    ("-2,1", "(-2,1)"),
    ("3, 5, 7", "3, 5"),
    ("(1,2,3)", "(3,2,1)"),
    (r"(0,9) \cup (9,36)", "(0,36)"),
    (r"\begin{pmatrix} 1 \\ 2 \end{pmatrix}", r"\begin{pmatrix} 2 \\ 1 \end{pmatrix}"),
    (r"\begin{pmatrix} 1 \\ 2 \end{pmatrix}", r"\begin{pmatrix} 1 & 2 \end{pmatrix}"),
    ("y = 2x + 3", "y = 2x - 3"),
    ("1", r"\frac{1}{0}"),
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gold", "answer", "accuracy"), [(*pair, 1) for pair in EQUAL] + [(*pair, 0) for pair in DIFFERENT]
)
def test_answers_are_compared_by_value(grade, gold, answer, accuracy):
    graded = grade(rf"So it is $\boxed{{{answer}}}$.", gold)
    assert (graded.extracted, graded.scores) == (answer, {"accuracy": accuracy})


@pytest.mark.parametrize("output", ["Ellipse.", "The answer is an ellipse because e < 1."])
def test_words_are_an_answer_where_the_right_one_is_words(grade, output):
    assert grade(output, r"\text{ellipse}").scores == {"accuracy": 1}


def test_any_of_several_right_answers_will_do(grade):
    assert [grade(output, "1", r"\boxed{2}").scores["accuracy"] for output in "123"] == [1, 1, 0]


@pytest.mark.slow
@pytest.mark.parametrize("answer", ["7 + * )", "3 4", "7_x"])
def test_what_is_no_expression_is_unparsed_and_shown(grade, answer):
    graded = grade(rf"\boxed{{{answer}}}", "7")
    assert (graded.extracted, graded.details["answer"]) == (None, answer)


@pytest.mark.parametrize(
    ("gold", "short"),
    [
        (r"First $\boxed{1}$, which doubles to $\boxed{\frac{4}{2}}$.", r"\frac{4}{2}"),
        ("She has 9 * 2 = 18 left.\n#### 18", "18"),
        (r"$\sin x + \cos x$", r"\sin x + \cos x"),
        ("no solution", "no solution"),
        ("12 square feet", "12 square feet"),
    ],
)
def test_the_short_form_of_the_right_answer_is_stored_without_a_process(gold, short):
    scorer, before = scoring.scorer("Math"), workers()
    assert scorer.prepare(Reference(gold)).gold == short
    assert workers() <= before


@pytest.mark.parametrize(
    "gold",
    ["Adding them gives $5$.", "It is left to the reader to find it", r"So \boxed{5", "$$", "1" * 1001],
)
def test_a_right_answer_without_a_final_answer_is_refused(gold):
    with pytest.raises(UnusableRowError, match="finds no final answer"):
        scoring.scorer("Math").prepare(Reference(gold))


@pytest.mark.slow
@pytest.mark.parametrize(
    "piece", [" ", "\n", "9", "1,", "{", "$", "\\(", "\\boxed{", "\\boxed{1}, ", "answer is ", "\n# Q:"]
)
def test_a_megabyte_of_a_loop_is_still_graded(grade, piece):
    assert grade("The answer is " + piece * (2**20 // len(piece)) + "x", "7").scores == {"accuracy": 0}


@pytest.mark.slow
@pytest.mark.parametrize("answer", ["9^{9^{9^9}}", "(10^9)!", "1 + 1E999999999", "{" * 490 + "8" + "}" * 490])
def test_an_answer_beyond_the_limits_is_unparsed_in_any_thread_and_the_next_is_graded(monkeypatch, answer):
    monkeypatch.setattr(worker, "TIME_LIMIT_SECONDS", 0.3)
    scorer = scoring.scorer("Math")
    with ThreadPoolExecutor(1) as pool:
        graded = pool.submit(scorer.grade, rf"\boxed{{{answer}}}", Reference("7")).result()
    assert (graded.extracted, graded.details["answer"]) == (None, answer)
    assert scorer.grade(r"\boxed{3 + 4}", Reference("7")).scores == {"accuracy": 1}


@pytest.mark.slow
@pytest.mark.parametrize(
    "wrapper", ["{}", r"\text{{{}}}", r"\operatorname{{{}}}(1)", r"\{{1, \text{{{}}}\}}"]
)
def test_a_reply_is_never_run_as_python(grade, tmp_path, wrapper):
    # The library drops quotes, so the name is spelled without them.
    code = f"open(bytes({list(bytes(tmp_path / 'ran'))}), chr(119))"
    assert grade(rf"\boxed{{{wrapper.format(code)}}}", "x + 1").scores == {"accuracy": 0}
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_the_worker_is_confined_and_its_loss_is_no_grade(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "secret")
    scorer, before = scoring.scorer("Math"), workers()
    scorer.grade("1 + 1", Reference("2"))
    (first,) = workers() - before
    assert "SOME_API_KEY" not in first.environ()
    if psutil.LINUX:
        assert first.rlimit(psutil.RLIMIT_AS)[0] == worker.MEMORY_LIMIT_BYTES
    os.kill(first.pid, signal.SIGKILL)
    with pytest.raises(RuntimeError, match="status -9"):
        scorer.grade("1 + 1", Reference("2"))
    assert scorer.grade("1 + 1", Reference("2")).scores == {"accuracy": 1}
    del scorer
    assert workers() <= before


@pytest.mark.slow
def test_closing_the_scorer_ends_its_worker():
    scorer, before = scoring.scorer("Math"), workers()
    scorer.close()
    scorer.grade("1 + 1", Reference("2"))
    assert workers() - before
    scorer.close()
    assert workers() <= before


@pytest.mark.slow
def test_math500_scores_its_own_solutions(tmp_path, endpoint):
    file = shared_file("data/math500/test.jsonl")
    solutions = {row["problem"]: row["solution"] for row in read_jsonl(file)}
    endpoint.script = lambda body: solutions[question_of(body)[9:].rpartition("\n\nWork step")[0]]
    dataset = {"benchmark": "math500", "path": str(file.parent)}
    (score,) = Stages(tmp_path).run(models=[served(endpoint.url)], datasets=[dataset]).scores
    assert score.rows == 500
    assert score.value >= 99


@pytest.mark.slow
def test_no_math500_solution_passes_for_its_neighbours_answer(grade):
    rows = read_jsonl(shared_file("data/math500/test.jsonl"))
    passed = [
        (row["answer"], other["answer"])
        for row, other in zip(rows[1:], rows, strict=False)
        if row["answer"] != other["answer"] and grade(row["solution"], other["answer"]).scores["accuracy"]
    ]
    assert passed == [("x=5", "5")]


def test_math500_takes_a_file_of_worked_examples(tmp_path, endpoint):
    write_jsonl(tmp_path / "math/test.jsonl", [{"problem": "1 + 1?", "answer": "2"}])
    write_jsonl(tmp_path / "shots.jsonl", [{"problem": "2 + 3?", "solution": r"Count on to $\boxed{5}$."}])
    endpoint.script = lambda body: r"\boxed{2}"
    dataset = {"benchmark": "math_500", "path": "math", "limit": 1, "fewShot": {"path": "shots.jsonl"}}
    summary = Stages(tmp_path).run(models=[served(endpoint.url)], datasets=[dataset])
    (request,) = endpoint.requests
    assert request["messages"][1] == {"role": "assistant", "content": r"Count on to $\boxed{5}$."}
    assert not request.get("stop")
    assert summary.scores[0].value == 100


@pytest.mark.parametrize(
    ("name", "split", "columns"),
    [("aime2024", "train", ("Problem", "Answer")), ("aime25", "test", ("problem", "answer"))],
)
def test_aime_reads_its_own_layout(tmp_path, endpoint, name, split, columns):
    rows = [("first", "033"), ("second", 204), ("third", 7), ("fourth", 7)]
    write_jsonl(tmp_path / f"aime/{split}.jsonl", [dict(zip(columns, row, strict=True)) for row in rows])
    replies = {
        "first": r"\boxed{33}",
        "second": r"\boxed{205}",
        "third": completion("So far we have $n = 7$", "length"),
        "fourth": "Perhaps near 7",
    }
    endpoint.script = lambda body: replies[question_of(body).split()[1]]
    stages = Stages(tmp_path)
    stages.run(models=[served(endpoint.url)], datasets=[{"benchmark": name, "path": "aime", "limit": 4}])
    outcomes = [row["outcome"] for row in stages.rows(dataset=name)]
    assert outcomes == ["correct", "wrong", "truncated", "unparsed"]
    assert endpoint.requests[0]["max_tokens"] == 32768


def test_a_row_without_a_final_answer_stops_the_plan(tmp_path, endpoint):
    write_jsonl(tmp_path / "math/test.jsonl", [{"problem": "1 + 1?", "answer": "Adding them gives $2$."}])
    with pytest.raises(InvalidInputError, match="line 1: answer: the Math scorer finds no final answer"):
        Stages(tmp_path).plan(
            models=[served(endpoint.url)], datasets=[{"benchmark": "math500", "path": "math"}]
        )
