"""What a run says of how it read, and what a dataset declares of its replies."""

from typing import get_args

import pytest

from evalfleet_api.errors import InvalidInputError
from evalfleet_api.scorers import Language
from evalfleet_task.extraction.words import all_words, languages
from support import scoring
from support.judging import judged
from support.manifests import doubling, served
from support.shared import write_jsonl


def run(stages, endpoint, reply, gold, scorer):
    write_jsonl(stages.root / "quiz.jsonl", [{"number": 1, "twice": gold}])
    endpoint.script = lambda body: reply
    stages.run(models=[served(endpoint.url)], datasets=[doubling(scorer=scorer)])
    return stages.rows()[0]


@pytest.mark.parametrize(
    ("scorer", "reply", "gold", "read"),
    [
        ({"type": "Number"}, "<think>Hm, 9.</think>**Answer:** ４５ km in 3 hours ✅", "45", "４５"),
        ({"type": "Number"}, "It is 3 or 4.", "4", "3 or 4"),
        ({"type": "Number"}, '{"steps": "3 \\u00d7 15", "answer": 45}', "45", "45"),
        ({"type": "Number", "pattern": "<total>(.*)</total>"}, "1 <total>about 45 km</total> 2", "45", "45"),
        ({"type": "Pattern", "pattern": r"is (\w+)"}, "It is red.", "red", "red"),
        ({"type": "Math"}, r"So $\boxed{\frac{1}{2}}$, of 2.", "0.5", r"\frac{1}{2}"),
        ({"type": "ShortAnswer"}, "x " * 9000 + "\n\nThe answer is *Oslo*. It is cold.", "Oslo", "Oslo"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_row_says_which_span_of_its_output_was_read(stages, endpoint, scorer, reply, gold, read):
    row = run(stages, endpoint, reply, gold, scorer)
    assert row["output"][slice(*row["span"])] == read


def test_a_verdicts_span_lies_in_the_judges_output(stages, endpoint):
    endpoint.script = lambda body: (
        "It writes:\n> Grade: A\n\n**Grade:** B" if body["model"] == "judge" else "7"
    )
    stages.run(**judged(endpoint.url, limit=1))
    (row,) = stages.rows()
    assert (row["judge"]["span"], row["outcome"], "span" in row) == ([34, 35], "wrong", False)


@pytest.mark.parametrize("kind", ["Number", "Math", "ShortAnswer"])
@pytest.mark.parametrize(
    ("settings", "reply", "value"),
    [
        ({"language": "de"}, "70.000", "70000"),
        ({"language": "de"}, "2,5", "2.5"),
        ({"language": "de"}, "2.5", "2.5"),
        ({"language": "de"}, "1,250", "1.25"),
        ({"decimalSign": ","}, "1.234,5", "1234.5"),
        ({"language": "es", "decimalSign": "."}, "La respuesta es 70.000", "70"),
        ({"language": "ja"}, "70,000", "70000"),
        ({}, "70.000", "70"),
        ({}, "Die Antwort ist 70.000.", "70000"),
        ({}, "Die Antwort ist 70,000.", "70000"),
        ({}, "La réponse est 2,5.", "2.5"),
        ({}, "In Los Angeles the answer is 1.250.", "1.25"),
    ],
)
def test_the_decimal_sign_is_the_declared_one_or_else_the_replys(kind, settings, reply, value):
    assert scoring.grade(kind, reply, value, **settings).scores == {"accuracy": 1}
    assert scoring.grade(kind, reply, "3", **settings).scores == {"accuracy": 0}


def test_a_right_answer_that_may_not_follow_the_language_is_refused_until_the_sign_is_declared(
    stages, endpoint
):
    with pytest.raises(
        InvalidInputError, match=r"'2,125' is 2\.125 in the scorer's language and 2125 in English"
    ):
        run(stages, endpoint, "2,125", "2,125", {"type": "Number", "language": "de"})
    row = run(stages, endpoint, "2,125", "2,125", {"type": "Number", "decimalSign": ","})
    assert (row["gold"], row["outcome"]) == ("2.125", "correct")


ANSWERS = {
    "ar": "الإجابة الصحيحة هي {}",
    "bn": "সঠিক উত্তর হল {}",
    "de": "Die richtige Antwort lautet {}",
    "en": "The right answer is {}",
    "es": "La respuesta correcta es {}",
    "fr": "La bonne réponse est {}",
    "hi": "सही उत्तर {} है",
    "id": "Jawabannya adalah {}",
    "it": "La risposta corretta è {}",
    "ja": "答えは{}です",
    "ko": "정답은 {}입니다",
    "pt": "A resposta correta é {}",
    "ru": "Правильный ответ — {}",
    "sw": "Jibu sahihi ni {}",
    "te": "సరైన సమాధానం {}",
    "th": "คำตอบที่ถูกต้องคือ {}",
    "yo": "Ìdáhùn náà ni {}",
    "zh": "正确答案是{}",
}


@pytest.mark.parametrize("language", get_args(Language))
@pytest.mark.parametrize(("kind", "said", "other"), [("Number", "18", "7"), ("Option", "A", "(C)")])
def test_each_languages_words_announce_an_answer(language, kind, said, other):
    reply = f"{other}\n\n{ANSWERS[language].format(said)}.\n\n{other}"
    assert scoring.grade(kind, reply, said, "wxyz").extracted == said


def test_the_schema_names_the_languages_that_have_words_and_every_entry_is_a_pattern():
    assert sorted(languages()) == sorted(get_args(Language))
    entries = {
        name for words in languages().values() for name, value in words.items() if isinstance(value, str)
    }
    for name in entries - {"signs", "script", "decimalSign"}:
        assert not all_words()[f"<{name}>"].fullmatch(""), name
