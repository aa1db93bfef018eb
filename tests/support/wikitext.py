"""WikiText-2's articles, and the perplexities that lm-evaluation-harness gives for them."""

import re

from support.harness import run_harness
from support.shared import shared_file, write_jsonl

METRICS = ("word_perplexity", "byte_perplexity", "bits_per_byte")


def articles():
    text = shared_file("data/wikitext-2/wiki.test.raw").read_text(encoding="utf-8")
    return re.split(r"(?m)^(?= = [^=].* = $)", text)[1:]


def short_copy(root, rows=3, at_least=1500):
    """Writes the shortest articles of at least so many characters, and gives the manifest's dataset."""
    pages = sorted((page for page in articles() if len(page) >= at_least), key=len)[:rows]
    (root / "wiki").mkdir()
    write_jsonl(root / "wiki/test.jsonl", [{"page": page} for page in pages])
    return {"name": "wiki", "benchmark": "wikitext", "path": "wiki"}


def harness_scores(model, root, *settings):
    """The metrics of the harness's own task on the copy, for each dict of `maxLength` and `exactSoftmax`."""
    job = {"task": "wikitext/wikitext.yaml", "folder": str(root / "wiki"), "limit": None, "shots": 0}
    jobs = {str(number): job | more for number, more in enumerate(settings)}
    found = run_harness(model, root, jobs).values()
    return [{name: scores[f"{name},none"] for name in METRICS} for scores in found]
