"""The Translation scorer, against published figures and sacrebleu's own calls."""

import importlib.util
from importlib.metadata import version

import pytest
import sacrebleu

from evalfleet.commands.cli import main
from evalfleet_api.errors import InvalidInputError
from evalfleet_task.grading import provenance
from support.endpoint import completion, question_of
from support.manifests import served
from support.shared import shared_file, write_jsonl
from support.stages import Stages

GERMAN = [
    ["Der Hund schläft im Garten hinter dem Haus.", "Im Garten hinter dem Haus schläft der Hund."],
    ["Wir fahren morgen mit dem Zug nach Berlin."],
    ["Das Wetter ist heute viel besser als gestern."],
]
REPLIES = ["Im Garten hinter dem Haus liegt der Hund.", "", "Das Wetter ist heute besser als gestern."]
CHINESE = [["今天的天气比昨天好多了。"], ["我们明天坐火车去北京。"]]


@pytest.fixture
def translate(tmp_path, endpoint):
    def translate(references, replies, experiment="trial", scorer=None, **fields):
        write_jsonl(tmp_path / "wmt.jsonl", [{"line": line, "de": de} for line, de in enumerate(references)])
        endpoint.script = lambda body: replies[int(question_of(body).split()[-1])]
        dataset = {"name": "wmt", "path": "wmt.jsonl", "prompt": "Line {{ line }}", "answer": "{{ de }}"}
        dataset |= {"scorer": {"type": "Translation"} | (scorer or {})} | fields
        return Stages(tmp_path, experiment).run(models=[served(endpoint.url)], datasets=[dataset])

    return translate


def lines_of(name):
    return shared_file(f"data/wmt17-en-de/{name}").read_bytes().decode().removesuffix("\n").split("\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("system", "published"),
    [("LIUM-NMT.4900", [26.6, 55.9]), ("online-A.0", [20.8, 52.0]), ("online-F.0", [15.5, 49.3])],
)
def test_wmt17_gives_the_published_figures(translate, system, published):
    references, replies = lines_of("reference.de"), lines_of(f"newstest2017.{system}.en-de")

    scores = translate(references, replies).scores

    assert [round(score.value, 1) for score in scores] == published
    for score, measure in zip(scores, (sacrebleu.BLEU(), sacrebleu.CHRF()), strict=True):
        theirs = measure.corpus_score(replies, [references])
        assert (score.value, score.signature) == (
            pytest.approx(theirs.score, rel=1e-12),
            str(measure.get_signature()),
        )


@pytest.mark.slow
def test_the_standard_error_agrees_with_sacrebleus_bootstrap(translate):
    references, replies = lines_of("reference.de")[:300], lines_of("newstest2017.online-F.0.en-de")[:300]
    # It gives half of a 95% interval.
    reach = sacrebleu.BLEU().corpus_score(replies, [references], n_bootstrap=1000)._ci
    assert 1.96 * translate(references, replies).scores[0].stderr == pytest.approx(reach, rel=0.15)


def test_several_references_count_and_so_does_an_empty_reply(translate, tmp_path):
    summary = translate(GERMAN, REPLIES)

    streams = [[row[0] for row in GERMAN], [GERMAN[0][1], None, None]]
    for score, measure in zip(summary.scores, (sacrebleu.BLEU(), sacrebleu.CHRF()), strict=True):
        assert score.value == pytest.approx(measure.corpus_score(REPLIES, streams).score)
        assert score.signature == str(measure.get_signature())
        assert (score.outcomes["scored"], score.outcomes["unparsed"]) == (2, 1)
    text = max(tmp_path.glob("outputs/trial/summary/*.txt")).read_text()
    assert "Signature of bleu on wmt: nrefs:var|case:mixed|eff:no|tok:13a|smooth:exp|version:" in text


def test_a_reply_that_was_cut_off_is_graded_as_far_as_it_goes(translate):
    cut = ["Im Garten hinter dem Haus, also", "Die Antwort ist 5, aber", "Das Wetter ist"]
    whole = translate(GERMAN, cut).scores
    scores = translate(GERMAN, [completion(text, "length") for text in cut], "cut").scores
    assert [score.value for score in scores] == [score.value for score in whole]


def test_text_without_spaces_needs_a_tokenizer(translate, endpoint):
    replies = ["今天的天气比昨天好。", "我们明天坐飞机去北京。"]
    with pytest.raises(InvalidInputError, match=r"wmt.jsonl.*13a, cannot split .* set scorer.language"):
        translate(CHINESE, replies)
    assert endpoint.requests == []

    for settings, tokenizer in (({"language": "zh"}, "zh"), ({"tokenizer": "char"}, "char")):
        bleu = translate(CHINESE, replies, scorer=settings).scores[0]
        expected = sacrebleu.corpus_bleu(replies, [[row[0] for row in CHINESE]], tokenize=tokenizer).score
        assert (bleu.value, f"tok:{tokenizer}|" in bleu.signature) == (pytest.approx(expected), True)
    assert translate([["Das Zeichen 山 bedeutet auf Deutsch Berg."]], ["Berg"]).complete


@pytest.mark.skipif(importlib.util.find_spec("MeCab") is not None, reason="MeCab is installed")
def test_a_tokenizer_that_is_not_installed_is_refused(translate):
    with pytest.raises(
        InvalidInputError, match=r"install sacrebleu\[ja\] .* or set scorer.tokenizer to char"
    ):
        translate([["今日は天気がいい。"]], [""], scorer={"language": "ja"})


def test_another_sacrebleu_is_another_version(translate, monkeypatch):
    before = translate(GERMAN, REPLIES).scores[0].version
    monkeypatch.setattr(provenance, "version", lambda name: "0" if name == "sacrebleu" else version(name))
    assert translate(GERMAN, REPLIES).scores[0].version != before


@pytest.mark.slow
def test_compare_resamples_the_rows_that_pair(translate, tmp_path, capsys):
    references = lines_of("reference.de")[:300]
    better, worse = (lines_of(f"newstest2017.{name}.en-de") for name in ("LIUM-NMT.4900", "online-F.0"))
    translate(references, better, "a")
    translate(references, worse, "b", limit=200)

    assert main(["compare", str(tmp_path / "outputs/a"), str(tmp_path / "outputs/b")]) == 0

    cells = next(line for line in capsys.readouterr().out.splitlines() if " bleu " in line).split()
    expected = [
        f"{sacrebleu.corpus_bleu(side[:200], [references[:200]]).score:.2f}" for side in (better, worse)
    ]
    assert (cells[3:6], cells[-1], float(cells[-2]) < 1e-6) == (["200", *expected], "bootstrap", True)
