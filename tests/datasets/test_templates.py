import pytest

ROW = (
    '{"q": "x", "a": "y", "zip": "007", "price": 1.50, "big": 1e3, "zero": -0, "yes": true, "gap": null,'
    ' "nan": NaN, "n": 1, "digit": "1", "list": ["p", "q"], "mixed": [1.50, false], "holes": ["p", null],'
    ' "any name": "z", "code": "{{ q }}", "object": {"items": "i", "é": 2.0}, "packed": "[1, 2]"}'
)


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{{ zip }} {{ price }} {{ big }} {{ zero }} {{ yes }}", "007 1.50 1e3 -0 true"),
        ("{{ price }}", "1.50"),
        ("{{ price ~ yes }} {{ mixed | join('/') }} {{ yes | string }}", "1.50true 1.50/false true"),
        ("{{ code }}", "{{ q }}"),
        ("{{ row['any name'] }}{{ row.q }}{{ row['Any Name'] }}{{ Q }}", "zxzx"),
        ("{{ list[n] }}{{ list[digit] }}{{ letters[n] }}{{ 'ABC'[n + 1] }}", "qqBC"),
        ("{{ object.items }}{{ object.keys() | length }}{{ object.get('no', '-') }}", "i2-"),
        ("{{ list[-1] }}{{ list[-n] }}{{ {-1: 'bad', 1: 'good'}[n - 2] }}{{ zip[n - 2:] }}", "qqbad7"),
        ("{{ object | tojson }}", '{"items": "i", "é": 2.0}'),
        ("{{ mixed | tojson(indent=1) }}", "[\n 1.50,\n false\n]"),
        ("{{ (packed | fromjson)[1] }}", "2"),
        ("{{ gap | default('-') }}{{ nan or '-' }}{{ hint | default('-') }}{{ 'no' if gap }}", "---"),
        ("{% if hint is defined or gap is not none %}hint{% else %}none{% endif %}", "none"),
        ("{% for c in list %}{{ letters[loop.index0] }}. {{ c.upper() }}\n{% endfor %}", "A. P\nB. Q\n"),
        ("{% for c in 'AB' %}{{ c }}{% endfor %}{% for i in range(2) %}{{ i }}{% endfor %}{{ q }}", "AB01x"),
        ("{% for k, v in object | items if v is string %}{{ k }}={{ v }}{% endfor %}", "items=i"),
        ("{% for row in [object] %}{{ row['items'] }}{% endfor %}", "i"),
        ("{% set both = q ~ a %}{{ both[::-1] }}{{ list[1:][0] }}", "yxq"),
        ("{{ list | map('upper') | reverse | join }}{{ ', '.join(list) }}", "QPp, q"),
        ("{{ digit | int - 1 }} {{ price * 2 }} {{ 7 % 4 }} {{ '-' * 3 }} {{ 2 ** 3 }}", "0 3.0 3 --- 8"),
        ("{{ ' a b ' | trim | replace(' ', '\n') | indent(2) }}{{ q }}", "a\n  bx"),
        ("<{{ q }}> & \\n", "<x> & \\n"),
        ("  {{ q }} \n\n", "  x \n\n"),
        ("{{ q }}\r\n{{\r\na }}\r{{ '\r\n' }}", "x\r\ny\r\r\n"),
        ("{% if q %}\n {{ q }}\n{% endif %}\n", "\n x\n\n"),
        ("{{ q -}}\r\n!{% raw %}{{ q }}{% endraw %}", "x!{{ q }}"),
    ],
)
def test_cells_and_white_space_stay_as_typed(load, template, text):
    assert load(ROW, prompt=template)[0].prompt == text


@pytest.mark.parametrize(
    "name", ["items", "values", "keys", "get", "range", "row", "self", "letters", "loop"]
)
def test_a_column_wins_over_a_method_or_a_helper(load, name):
    template = f"{{{{ {name} }}}} {{{{ row['{name}'] }}}} {{{{ row['q'] }}}} {{{{ range(3) | length }}}}"
    assert load([{name: "cell", "q": "x", "a": "y"}], prompt=template)[0].prompt == "cell cell x 3"
    if name != "row":
        assert load(None, prompt=f"{{{{ row.{name} }}}}!")[0].prompt == "cell!"


@pytest.mark.parametrize(("label", "index"), [(-1, "label"), ("-1", "label | int"), (0, "label - 1")])
def test_a_label_below_zero_does_not_pick_the_last_item(refusal, label, index):
    rows = [{"q": "x", "options": ["p", "q"], "label": label}]
    assert "has no item -1" in refusal(rows, answer=f"{{{{ options[{index}] }}}}")


def test_columns_that_differ_in_case_are_told_apart_or_refused(load, refusal):
    rows = [{"Text": "upper", "text": "lower", "a": "y"}]
    assert load(rows, prompt="{{ Text }} {{ text }}")[0].prompt == "upper lower"
    assert "could be any of the columns 'Text', 'text'" in refusal(rows, prompt="{{ TEXT }}")


def test_the_system_message_is_a_template_and_may_be_empty(load):
    rows = [{"q": "x", "a": "y", "topic": "maps"}, {"q": "x", "a": "y", "topic": ""}]
    assert [example.system for example in load(rows, system="{{ topic }}")] == ["maps", None]


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{ question }}", "there is no column 'question'; use one of 'q', 'a', 'zip'"),
        ("{{ row['no such'] }}", "there is no column 'no such'"),
        ("x{% if hint %}{% endif %}", "there is no column 'hint'"),
        ("x{% if hint is none %}{% endif %}", "there is no column 'hint'"),
        ("{{ [hint] | length }}", "there is no column 'hint'"),
        ("{{ hint | items | length }}", "there is no column 'hint'"),
        ("{{ object.text }}", "there is no key 'text'; use one of 'items', 'é'"),
        ("{{ list[2] }}", "a list of 2 has no item 2"),
        ("{{ [] | first }}", "sequence was empty"),
        ("{{ gap }}", "a null cell is printed"),
        ("Q: {{ nan }}", "a null cell is printed"),
        ("{{ q ~ gap }}", "a null cell is printed"),
        ("{{ gap | upper }}", "a null cell is printed"),
        ("{{ gap | trim }}", "a null cell is printed"),
        ("{{ holes | join }}", "a null cell is printed"),
        ("{{ holes | map('string') | join }}", "a null cell is printed"),
        ("{{ q | replace('x', gap) }}", "a null cell is printed"),
        ("{{ list }}", "a list is printed"),
        ("{{ object }}", "an object is printed"),
        ("{{ q.strip }}", "a function is printed"),
        ("{{ q | int }}", "'x' is not a whole number"),
        ("{{ digit - 1 }}", "until | int"),
        ("{{ 1 / 0 }}", "division by zero"),
        ("{% for c in packed %}{{ c }}{% endfor %}", "is text, not a list"),
        ("{{ packed | join(', ') }}", "is text, not a list"),
    ],
)
def test_a_mistake_is_refused_with_its_row_and_field(refusal, template, expected):
    message = refusal(ROW, prompt=template)
    assert message.startswith("quiz.jsonl, line 1: prompt: ")
    assert expected in message


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"prompt": "\n{{ q"}, "prompt"),
        ({"system": "\n{% if q %}"}, "system"),
        ({"answer": "\n{{ a | nothing }}"}, "answer"),
        ({"choices": ["x", "\n{{ }}"]}, "choices[1]"),
        ({"choicesFrom": "\nlist list"}, "choicesFrom"),
        ({"fewShot": {"count": 1, "answer": "\n{{ ) }}"}}, "fewShot.answer"),
    ],
)
def test_a_syntax_error_names_the_field_and_its_line(refusal, fields, field):
    assert refusal(ROW, **fields).startswith(f"quiz.jsonl: {field}: line 2 of the template: ")


@pytest.mark.parametrize(
    "template",
    [
        "{{ list | random }}",
        "{{ [list] | map('random') | join }}",
        "{{ lipsum() }}",
        "{{ q.__class__.__name__ }}",
        "{{ q['__class__'] }}",
        "{{ q | attr('__class__') }}",
        "{{ q.strip.func }}",
        "{{ '{0.__class__}'.format(q) }}",
        "{{ '%r' % q.strip }}",
        "{{ self }}",
        "{{ list.pop() }}",
        "{% set row.q = 1 %}x",
        "{% for c in list %}{{ loop }}{% endfor %}",
        "{% include 'quiz.jsonl' %}",
    ],
)
def test_a_template_reaches_neither_python_nor_chance(refusal, template):
    assert ": prompt: " in refusal(ROW, prompt=template)


@pytest.mark.parametrize(
    "template",
    [
        "{{ q * 10 ** 12 }}",
        "{{ 'x' * 1000000000000 }}",
        "{{ ([q] * 10 ** 12) | length }}",
        "{{ 9 ** (9 ** 9) }}",
        "{{ range(10 ** 12) | length }}",
        "{% for i in range(99999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}",
        "{% for i in range(99999) %}" + "x" * 1000 + "{% endfor %}",
        "{% set s = q %}" + "{% set s = s ~ s %}" * 60,
        "{% set s = 9 %}" + "{% set s = s * s %}" * 60,
        "{% set s = q * 999 %}" + "{% set s = [s, s] %}" * 60 + "{{ s | tojson }}",
        "{% set s = q * 10 ** 6 %}{{ s | replace('x', s) }}",
        "{% set s = q * 10 ** 6 %}{{ s.replace('', s) }}",
        "{% set s = q * 10 ** 6 %}{{ s.join(range(99999)) }}",
        "{{ q | indent(10 ** 12, true) }}",
        "{{ list | tojson(10 ** 12) }}",
        "{{ q.ljust(10 ** 12) }}",
        "{{ ('x' * 17000000) | length }}",
        "{{ ('中' * 15000000) | list | length }}",
        "{{ range(0, 99999 * (2 ** 61 - 1), 2 ** 61 - 1) | unique | length }}",
        "{{ (['a'] * 50000) | map(attribute='0' ~ '.0' * 50000) | length }}",
        "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
        "{% for c in list recursive %}{{ loop(list) }}{% endfor %}",
        "{{ " + "(" * 5000 + "q" + ")" * 5000 + " }}",
    ],
    ids=lambda template: template[:70],
)
@pytest.mark.slow
def test_a_template_cannot_run_or_grow_without_bound(refusal, template):
    message = refusal(ROW, prompt=template)
    assert ": prompt: " in message
    assert "the prompt is empty" not in message


QUIZ = [{"question": f"Q{n}?", "topic": "maps", "Long name": "x", "A": "p", "answer": n} for n in range(2)]


@pytest.mark.parametrize(
    "placeholder",
    [
        *("{question}", "{ Question }", "{question!r}", "{question:>10}", "{Long name}", "{A}", "{letters}"),
        *("{row['question']}", "{doc.question}", "{question[0]}", '{"q": "{question}"}', r"\n{question}"),
        *("$question", "${question}", "#{question}", "%(question)s", "<%= question %>"),
    ],
)
@pytest.mark.parametrize("field", ["prompt", "system", "answer"])
def test_a_placeholder_of_another_language_is_refused(refusal, field, placeholder):
    fields = {"prompt": "{{ question }}", "answer": "{{ answer }}", field: "{{ question }}: " + placeholder}
    assert f"line 1: {field}: " in (message := refusal(QUIZ, **fields))
    assert "is not filled in, as templates are Jinja; write {{ " in message


@pytest.mark.parametrize(
    "fields", [{"answer": "{answer}"}, {"answer": "answer"}, {"choices": ["topic", "x"], "answer": "A"}]
)
def test_a_right_answer_or_a_choice_that_only_names_its_column_is_refused(refusal, fields):
    assert "is not filled in" in refusal(QUIZ, prompt="{{ question }}", **fields)


@pytest.mark.parametrize(
    "text",
    [
        r"\boxed{answer} \boxed{} \text{question} \frac{A}{A} x^{A} x_{A} \{A\} \sqrt{\pi^{2}}{A}",
        '{"question": "...", "answer": 1} {question: string, answer: number} {}',
        "$A + B$ $A$ $topic$ $5 <question></question> [topic] 100%(or more) {your choice}",
        "End with 'Answer: {answer}' or 'Answer: $ANSWER'",
    ],
)
def test_latex_json_and_the_form_of_a_reply_stay_as_typed(load, text):
    assert load(QUIZ, prompt="{{ question }} " + text, answer="{{ answer }}")[0].prompt == f"Q0? {text}"


@pytest.mark.parametrize("text", ['{{ "{topic}" }}', "{% raw %}{topic}{% endraw %}"])
def test_a_placeholder_can_be_meant_as_text(load, text):
    assert load(QUIZ, prompt="{{ question }}" + text, answer="{{ answer }}")[0].prompt == "Q0?{topic}"


@pytest.mark.parametrize("limit", [None, 1])
@pytest.mark.parametrize("prompt", ["Q: {}", "Q: %s", "Q: {questoin}", "Q: [question]", "On {{ subset }}:"])
def test_a_prompt_that_shows_no_column_is_refused(refusal, prompt, limit):
    message = refusal(QUIZ, prompt=prompt, answer="{{ answer }}", subsetFrom="topic", limit=limit)
    assert "prompt: it shows no column, so every row would get the same text" in message


@pytest.mark.parametrize("prompt", ["{{ topic }}", "Q: {{ questoin | default('') }}"])
def test_one_prompt_for_rows_that_differ_is_refused(refusal, prompt):
    message = refusal(QUIZ, prompt=prompt, answer="{{ answer }}")
    assert "every row gets the same text, though their answers differ" in message
    assert "'question'" in message


@pytest.mark.parametrize(
    "fields",
    [{"system": "{{ question }}"}, {"method": "LogLikelihood", "choices": ["{{ question }}", "{{ A }}"]}],
)
def test_the_prompt_may_be_the_same_where_the_row_is_asked_another_way(load, fields):
    assert len(load(QUIZ, prompt="Go on.", answer="{{ answer }}", **fields)) == 2
