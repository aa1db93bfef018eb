"""A lab's own task for lm-evaluation-harness, which support.endpoint.doubles gets 75% right."""

import textwrap

QUIZ = """\
dataset_path: json
dataset_kwargs: {data_files: {test: quiz.jsonl}}
test_split: test
doc_to_text: "Double {{number}}"
doc_to_target: "The answer is {{twice}}."
generation_kwargs: {until: ["\\n"]}
metric_list: [{metric: exact_match, aggregation: mean, higher_is_better: true}]
"""


def house(root, more="", code=None, task="quiz", **fields):
    """Writes the task, with `more` lines and a file utils.py, and gives its dataset."""
    (root / "tasks").mkdir(exist_ok=True)
    (root / "tasks/_quiz.yml").write_text(QUIZ)
    (root / f"tasks/{task}.yaml").write_text(f"include: _quiz.yml\ntask: {task}\n{textwrap.dedent(more)}")
    if code:
        (root / "tasks/utils.py").write_text(textwrap.dedent(code))
    return {"lmEval": {"task": task, "includePath": "tasks"}} | fields
