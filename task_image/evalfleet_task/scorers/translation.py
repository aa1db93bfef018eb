"""BLEU and chrF over a whole dataset, as sacrebleu computes them."""

import copy
from collections.abc import Sequence
from typing import Any

import regex
from sacrebleu.metrics.base import Metric as Sacrebleu
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from evalfleet_api.errors import InvalidInputError
from evalfleet_api.metrics import Metric
from evalfleet_api.scorers import Scorer
from evalfleet_api.text import quote
from evalfleet_task.scorers.base import Grade, Reference, TextScorer, UnusableRowError

# For the first three, these are sacrebleu's own choices. It has none for Thai.
_TOKENIZERS = {"zh": "zh", "ja": "ja-mecab", "ko": "ko-mecab", "th": "char"}
# The default tokenizer splits at spaces, which leaves whole phrases of these scripts as single words.
_UNSPLIT_LETTER = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
)
_LATIN_WORD_OR_OTHER_LETTER = regex.compile(r"\p{Latin}+|[\p{L}\p{M}]")


class TranslationScorer(TextScorer):
    is_graded = True
    takes_several_answers = True

    def __init__(self, settings: Scorer) -> None:
        super().__init__(settings)
        tokenizer = settings.tokenizer or _TOKENIZERS.get(settings.language or "", "13a")
        lowercase = bool(settings.ignore_case)
        try:
            bleu = BLEU(tokenize=tokenizer, lowercase=lowercase)
        except (ImportError, RuntimeError):
            raise InvalidInputError(
                f"scorer: the tokenizer {tokenizer} is not installed; install sacrebleu[{tokenizer[:2]}] "
                "where the tasks run, or set scorer.tokenizer to char"
            ) from None
        self._measures: dict[str, Sacrebleu] = {"bleu": bleu, "chrf": CHRF(lowercase=lowercase)}
        self._may_be_unsuited = settings.tokenizer is None and tokenizer == "13a"
        self.metrics = [_corpus_metric(name, measure) for name, measure in self._measures.items()]

    def prepare(self, reference: Reference) -> Reference:
        if not all(reference.answers):
            raise UnusableRowError("a reference translation is empty; fill it in, or remove it")
        for text in reference.answers if self._may_be_unsuited else ():
            if 2 * len(_UNSPLIT_LETTER.findall(text)) > len(_LATIN_WORD_OR_OTHER_LETTER.findall(text)):
                raise UnusableRowError(
                    f"BLEU's default tokenizer, 13a, cannot split {quote(text)} into words; set "
                    "scorer.language to zh, ja, ko or th, or set scorer.tokenizer"
                )
        return reference

    def grade(self, output: str, reference: Reference) -> Grade:
        """An empty reply has statistics too: its reference lowers the recall and the length ratio."""
        text, references = output.strip(), [[answer] for answer in reference.answers]
        # sacrebleu has no public call for one row's statistics. Its own significance tests use this one.
        scores = {
            name: (*measure._extract_corpus_statistics([text], references)[0], len(references))
            for name, measure in self._measures.items()
        }
        return Grade(text or None, scores)


def _corpus_metric(name: str, measure: Sacrebleu) -> Metric:
    """A row's statistics are sacrebleu's, followed by its number of references for the signature."""

    def from_sums(*sums: float) -> float:
        score: float = measure._compute_score_from_stats(list(sums[:-1])).score
        return score / 100

    def signature(rows: Sequence[Any]) -> str:
        counted, (references, *others) = copy.copy(measure), {row[-1] for row in rows}
        counted.num_refs = -1 if others else references
        return str(counted.get_signature())

    return Metric(name, from_sums=from_sums, signature=signature)
