import csv
import json
import random
from collections import Counter, defaultdict
from functools import partial
from types import SimpleNamespace

import pyarrow as pa
import pytest
from pyarrow import parquet

from evalfleet_task.scorers import Reference, UnusableRowError
from evalfleet_task.scorers.ifeval import counting, languages
from evalfleet_task.scorers.ifeval.checks import CHECKS
from support import scoring
from support.endpoint import question_of
from support.manifests import served
from support.shared import read_jsonl, shared_file, write_jsonl
from support.stages import Stages

ENGLISH = "the weather was fine and we walked along the river until it was dark"
GERMAN = "das Wetter war schön und wir sind bis zum Abend am Fluss entlang gegangen"
SENTENCES = "length_constraints:number_sentences"
FIRST_WORD = "length_constraints:nth_paragraph_first_word"

# For each instruction: its arguments, a reply that follows it, and one that does not.
CASES = {
    "change_case:capital_word_frequency": (
        {"capital_relation": "at least", "capital_frequency": 2},
        "VERY, VERY good",
        "WELL-KNOWN and Good",
    ),
    "change_case:english_capital": ({}, ENGLISH.upper(), GERMAN.upper()),
    "change_case:english_lowercase": ({}, ENGLISH, ENGLISH.capitalize()),
    "combination:repeat_prompt": ({"prompt_to_repeat": "Say hi."}, " say hi. Hi!", "Hi! Say hi."),
    "combination:two_responses": ({}, "a\n******\nb", "a\n******\na"),
    "detectable_content:number_placeholders": ({"num_placeholders": 2}, "[a] []", "[[a]] [b\n]"),
    "detectable_content:postscript": ({"postscript_marker": "P.S."}, "Bye\np. s. more", "Bye\nPS more"),
    "detectable_format:constrained_response": ({}, "Well. My answer is no.", "My answer is No."),
    "detectable_format:json_format": ({}, '```json\n{"a": 1}\n```', "{'a': 1}"),
    "detectable_format:multiple_sections": (
        {"section_spliter": "Day", "num_sections": 2},
        "Day 1 a Day 2 b",
        "Day 1 a day 2 b",
    ),
    "detectable_format:number_bullet_lists": ({"num_bullets": 2}, "* a\n - b\n**c**", "* a\n* b\n* c"),
    "detectable_format:number_highlighted_sections": ({"num_highlights": 2}, "*a* **b**", "*a* * *"),
    "detectable_format:title": ({}, "<<A title>>", "<< >>"),
    "keywords:existence": ({"keywords": ["cat", "c++"]}, "Cats like C++", "Cats like C"),
    "keywords:forbidden_words": ({"forbidden_words": ["cat"]}, "cats", "a Cat."),
    "keywords:frequency": ({"keyword": "cat", "relation": "less than", "frequency": 2}, "cat", "cat Cats"),
    "keywords:letter_frequency": (
        {"letter": "#", "let_relation": "at least", "let_frequency": 2},
        "#a #b",
        "#abcdefghijklmnopqrstuvwxyz abcdefghijklmnopqrstuvwxyz",
    ),
    "language:response_language": ({"language": "de"}, GERMAN, ENGLISH),
    FIRST_WORD: ({"num_paragraphs": 2, "nth_paragraph": 2, "first_word": "so"}, 'a\n\n"So, b', "so\n\nsoon"),
    "length_constraints:number_paragraphs": ({"num_paragraphs": 2}, "a\n***\nb\n***", "a *** *** b"),
    SENTENCES: ({"relation": "less than", "num_sentences": 2}, "Dr. Lee paid 3.50.", "Go! Now."),
    "length_constraints:number_words": ({"relation": "at least", "num_words": 3}, "it's so", "so - good"),
    "punctuation:no_comma": ({}, "a b", "a, b"),
    "startend:end_checker": ({"end_phrase": "Peace!"}, '"Bye. peace!"\n', "Peace! Bye."),
    "startend:quotation": ({}, ' "a\nb" ', '"'),
}


def verdicts(output, names, arguments):
    grade = scoring.grade("IFEval", output, inputs={"instruction_id_list": names, "kwargs": arguments})
    return [(verdict["strict"], verdict["loose"]) for verdict in grade.details["instructions"]]


@pytest.mark.parametrize("name", CHECKS)
def test_each_instruction_can_be_followed_and_broken(name):
    arguments, *outputs = CASES[name]
    assert [verdicts(output, [name], [arguments])[0][0] for output in outputs] == [True, False]


@pytest.mark.parametrize(
    ("output", "loose"),
    [('Here:\n"a"', True), ('"a"\nBye', True), ('Hi\n**"a"**\nBye', True), ('a\nb\n"c"', False)],
)
def test_loose_forgives_a_first_line_a_last_line_and_asterisks(output, loose):
    assert verdicts(output, ["startend:quotation"], [{}]) == [(False, loose)]


def test_nothing_follows_no_instruction():
    inputs = {"instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]}
    assert scoring.grade("IFEval", " \n", inputs=inputs).extracted is None
    assert verdicts("a, b", *inputs.values()) == [(False, False)]


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("no stop", 1),
        ('He said "Go." She went... and came back! Why?', 3),
        ("Mr. J. Smith of the U.S. Army saw example.com. It was down.", 2),
        ("“Go.” She went.", 2),
        ("one. two.\n\nthree.", 3),
        ("A heading\n\nA line.", 1),
        ("1. First.\n2. Second.", 4),
    ],
)
def test_sentences_are_counted_by_rule(text, count):
    assert counting.sentences(text) == count


def test_a_doubtful_language_is_the_same_every_time():
    # Unseeded, langdetect gives each of these two or more languages.
    for text in ("hotel taxi", "Otec matka syn."):
        # Trailing spaces tell the detector nothing, and keep an earlier verdict from being reused.
        texts = [text + " " * spaces for spaces in range(1, 13)]
        found = [[code for code in languages.codes() if languages.may_be_in(one, code)] for one in texts]
        assert found == [found[0]] * 12


@pytest.mark.slow
@pytest.mark.parametrize("piece", [" ", "\n", "[", "<<", "*", ".", "a.", "1", '"', "(", "'"])
def test_a_reply_stuck_in_a_loop_is_still_graded(piece):
    # A pattern that backtracks would not get through this before the test run's own time limit.
    arguments = [case[0] for case in CASES.values()]
    graded = dict(zip(CASES, verdicts(piece * 100_000 + "x,", list(CASES), arguments), strict=True))
    assert graded["punctuation:no_comma"][0] is graded["detectable_format:json_format"][0] is False


@pytest.mark.parametrize(
    ("names", "arguments", "message"),
    [
        (["punctuation:no_commas"], [{}], "did you mean punctuation:no_comma"),
        ([], [], "it must be a list"),
        ("punctuation:no_comma", [{}], "in a cell, write JSON"),
        (["punctuation:no_comma"], [{}, {}], r"1 instruction\(s\) and 2 set"),
        (["punctuation:no_comma"], [3], "not an object"),
        ([SENTENCES], [{"relation": "at least", "num_sentences": None}], "lacks num_sentences"),
        ([SENTENCES], [{"relation": "at least", "num_sentences": 2.5}], "give a whole number"),
        ([SENTENCES], [{"relation": "at most", "num_sentences": 2}], "has 'at most' for relation"),
        (["keywords:existence"], [{"keywords": "cat"}], "give a list of words"),
        (["language:response_language"], [{"language": "zh"}], "such as de or zh-cn"),
        ([FIRST_WORD], [{"num_paragraphs": 2, "nth_paragraph": 3, "first_word": "a"}], "no reply can follow"),
    ],
)
def test_a_row_that_cannot_be_checked_is_refused(names, arguments, message):
    with pytest.raises(UnusableRowError, match=message):
        verdicts("a", names, arguments)


ROWS = [
    {"prompt": "a", "instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]},
    {
        "prompt": 'Well, here:\n"b c"',
        "instruction_id_list": [
            "punctuation:no_comma",
            "startend:quotation",
            "length_constraints:number_words",
        ],
        "kwargs": [{}, {}, {"relation": "at least", "num_words": 3}],
    },
]


def as_on_the_hub(file):
    def filled(arguments):
        return {
            "relation": arguments.get("relation"),
            "num_words": 3.0 if arguments else None,
            "letter": None,
        }

    rows = [row | {"kwargs": list(map(filled, row["kwargs"]))} for row in ROWS]
    parquet.write_table(pa.Table.from_pylist(rows), file)


def as_csv(file):
    with file.open("w", newline="") as stream:
        cells = (
            [row["prompt"], json.dumps(row["instruction_id_list"]), json.dumps(row["kwargs"])] for row in ROWS
        )
        csv.writer(stream).writerows([list(ROWS[0]), *cells])


@pytest.mark.parametrize(
    ("ending", "write"),
    [("jsonl", partial(write_jsonl, rows=ROWS)), ("parquet", as_on_the_hub), ("csv", as_csv)],
)
def test_the_benchmark_counts_by_prompt_and_by_instruction(tmp_path, endpoint, ending, write):
    (tmp_path / "data").mkdir()
    write(tmp_path / f"data/train.{ending}")
    endpoint.script = question_of
    stages = Stages(tmp_path)
    summary = stages.run(
        models=[served(endpoint.url)], datasets=[{"benchmark": "ifeval", "path": "data", "limit": len(ROWS)}]
    )
    assert [(score.metric, round(score.value, 6)) for score in summary.scores] == [
        ("prompt_level_strict_acc", 50),
        ("inst_level_strict_acc", 50),
        ("prompt_level_loose_acc", 100),
        ("inst_level_loose_acc", 100),
    ]
    line = stages.rows(dataset="ifeval")[1]
    assert (line["outcome"], line["extracted"]) == ("wrong", "1 of 3 followed")
    assert line["details"]["instructions"][1] == {"id": "startend:quotation", "strict": False, "loose": True}


def test_a_reply_that_follows_most_instructions_does_not_pass(tmp_path, endpoint):
    write_jsonl(tmp_path / "data/train.jsonl", ROWS[1:])
    endpoint.script = lambda body: '"a b"'
    dataset = {
        "benchmark": "ifeval",
        "path": "data",
        "limit": 1,
        "metrics": ["inst_level_strict_acc"],
        "passAtK": [1],
    }
    followed, passed = Stages(tmp_path).run(models=[served(endpoint.url)], datasets=[dataset]).scores
    assert (followed.value, followed.outcomes["wrong"]) == (pytest.approx(200 / 3), 1)
    assert (passed.metric, passed.value) == ("pass@1", 0)


@pytest.fixture
def harness(monkeypatch):
    """lm-evaluation-harness's checks, kept from downloading NLTK's sentence model and from needing it."""
    reason = "pip install 'lm-eval[ifeval]==0.4.13' to compare with it"
    nltk = pytest.importorskip("nltk", reason=reason)
    monkeypatch.setattr(nltk, "download", lambda *_, **__: False)
    monkeypatch.setattr(nltk, "word_tokenize", partial(nltk.word_tokenize, preserve_line=True))
    utils = pytest.importorskip("lm_eval.tasks.ifeval.utils", reason=reason)

    # Both sides get one quick detector. It is langdetect's on both in real use, where only we seed it.
    def detect(text):
        return "de" if "fluss" in text.lower() else "en"

    monkeypatch.setattr("langdetect.detect", detect)
    monkeypatch.setattr(languages, "_detected", detect)
    return SimpleNamespace(grade=lambda row, output: utils.process_results(row, [output]))


NOISE = [
    *(
        "\n",
        "\n\n",
        "\n\n\n",
        "\r\n",
        " ",
        ",",
        "*",
        "**",
        "***",
        "******",
        "\n* ",
        "\n- ",
        "\n*\n",
        "\n---\n",
    ),
    *("[", "]", "<<", ">>", "<", ">", '"', "'", "```", "P.S.", "p. p. s", "Section 1", "My answer is yes."),
    *("I'm", "DON'T", "U.S.", "NASA's", "A/B", "OK,GO", "(WOW)", "3,000", "é", "naïve", "北京", "x_y", "a-b"),
]


def attempt(name, arguments, text, chance):
    """The text, changed so as to follow the instruction or to miss it narrowly."""
    get = arguments.get
    bound = next((value for value in arguments.values() if isinstance(value, int)), 2)
    times = range(max(0, get("num_paragraphs", bound) + chance.choice([-1, 0, 0, 1])))
    words = get("keywords") or get("forbidden_words") or [get("keyword") or get("letter")]
    ending = chance.choice(["", "", "s", "."])
    forms = {
        "capital_word_frequency": lambda: text.lower() + " BIG" * len(times),
        "english_capital": text.upper,
        "english_lowercase": text.lower,
        "repeat_prompt": lambda: f"{get('prompt_to_repeat').swapcase()}\n{text}",
        "two_responses": lambda: "\n******\n".join(chance.choice([text, "other", ""]) for _ in times),
        "number_placeholders": lambda: text + " [name]" * len(times),
        "postscript": lambda: (
            f"{text}\n{chance.choice([get('postscript_marker'), 'P. S.', 'PS', 'p.p.s'])} hi"
        ),
        "constrained_response": lambda: f"{text} My answer is {chance.choice(['no', 'maybe', 'No'])}{ending}",
        "json_format": lambda: chance.choice(["{}", "```json\n{}\n```", "```JSON{}", "```js\n{}```"]).format(
            json.dumps({"text": text})
        ),
        "multiple_sections": lambda: "".join(f"{get('section_spliter')} {n}\n{text}\n" for n in times),
        "number_bullet_lists": lambda: text + "".join(chance.choice(["\n* a", "\n  - b"]) for _ in times),
        "number_highlighted_sections": lambda: (
            text + "".join(chance.choice([" *a*", " **b**"]) for _ in times)
        ),
        "title": lambda: f"<<{chance.choice(['A title', ' ', '<>', '<a>'])}>>\n{text}",
        "existence": lambda: " ".join([text, *(word.upper() + ending for word in words)]),
        "forbidden_words": lambda: f"{text} {chance.choice(words).title()}{ending}",
        "frequency": lambda: text + f" {words[0].title()}{ending}" * len(times),
        "letter_frequency": lambda: text.replace(words[0], "") + words[0].upper() * len(times),
        "response_language": lambda: f"{text} {GERMAN}",
        "nth_paragraph_first_word": lambda: "\n\n".join(
            f"{chance.choice(['', '', *NOISE[19:21]])}{get('first_word').title()}{ending} {text}"
            for _ in times
        ),
        "number_paragraphs": lambda: "\n***\n".join(text for _ in times),
        "number_words": lambda: " ".join("word" for _ in times),
        "no_comma": lambda: text.replace(",", ""),
        "end_checker": lambda: f"{text} {get('end_phrase').upper()}{ending}",
        "quotation": lambda: f'"{text}"',
    }
    return forms[name.partition(":")[2]]()


def made_up_reply(row, chance):
    text = chance.choice([ENGLISH, "Yes, indeed.", "Fine", row["prompt"]])
    for name, arguments in zip(row["instruction_id_list"], row["kwargs"], strict=True):
        if chance.random() < 0.75:
            text = attempt(name, arguments, text, chance)
    for _ in range(chance.choice([0, 0, 1, 3, 12])):
        place = chance.choice([0, len(text), text.find(" ", chance.randint(0, len(text))) + 1])
        text = text[:place] + chance.choice(NOISE) + chance.choice(["", " "]) + text[place:]
    return chance.choice(["{}", "{}", "{}", "Sure, here:\n{}", "{}\nEnjoy, Al", "Hi,\n**{}**\nBye"]).format(
        text
    )


def without_what_the_harness_cannot_repeat(row):
    """Sentences need NLTK's model, and for a letter such as # it draws another at random."""
    kept = [
        (name, arguments)
        for name, arguments in zip(row["instruction_id_list"], row["kwargs"], strict=True)
        if name != SENTENCES and arguments.get("letter", "a").isalpha()
    ]
    return row | {"instruction_id_list": [name for name, _ in kept], "kwargs": [given for _, given in kept]}


@pytest.mark.slow
def test_verdicts_equal_those_of_lm_evaluation_harness(harness):
    rows = read_jsonl(shared_file("data/ifeval/train.jsonl"))
    scorer, chance, seen = scoring.scorer("IFEval"), random.Random(0), defaultdict(Counter)
    assert len([scorer.prepare(Reference("", inputs=row)) for row in rows]) == 541
    rows = list(map(without_what_the_harness_cannot_repeat, rows))
    assert sum(len(row["kwargs"]) for row in rows) == 834 - 52 - 2
    for row in (row for row in rows if row["kwargs"]):
        reference = scorer.prepare(Reference("", inputs=row))
        for output in filter(str.strip, (made_up_reply(row, chance) for _ in range(20))):
            grade, theirs = scorer.grade(output, reference), harness.grade(row, output)
            for kind in ("strict", "loose"):
                ours = [verdict[kind] for verdict in grade.details["instructions"]]
                assert ours == theirs[f"inst_level_{kind}_acc"], (row, output)
                assert grade.scores[f"prompt_level_{kind}_acc"] == theirs[f"prompt_level_{kind}_acc"]
                for name, verdict in zip(row["instruction_id_list"], ours, strict=True):
                    seen[name][kind, verdict] += 1
    assert seen.keys() == CHECKS.keys() - {SENTENCES}
    assert {
        name: counts for name, counts in seen.items() if len(counts) < 4 or min(counts.values()) < 10
    } == {}
