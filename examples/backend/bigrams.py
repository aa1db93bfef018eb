"""A model backend in one file: a language model that predicts each word from the word before it."""

import math
import random
from collections import Counter, defaultdict
from itertools import pairwise

from evalfleet_task.models import Backend, Completion, Rejected, Scored

END = "\n"


class Bigrams(Backend):
    batch_size = 64

    def __init__(self, corpus, smoothing=1.0):
        """`corpus` is a path from the manifest's `files`, and `smoothing` comes from its `options`."""
        self.smoothing = smoothing
        self.counts = defaultdict(Counter)
        for line in corpus.read_text(encoding="utf-8").splitlines():
            for word, following in pairwise([END, *line.split(), END]):
                self.counts[word][following] += 1
        self.words = sorted(self.counts)

    def generate(self, requests):
        for request in requests:
            if request.top_p or request.top_k or request.min_p or request.repetition_penalty:
                yield Rejected("Bigrams takes no sampling setting but temperature")
                continue
            draws, words = random.Random(request.seed), [END, *request.prompt.split()][-1:]
            for _ in range(request.max_tokens):
                words.append(self.next_word(words[-1], request.temperature, draws))
                if words[-1] == END:
                    break
            text = "".join(f" {word}" for word in words[1:] if word != END)
            yield Completion(text, cut_off=words[-1] != END)

    def score(self, requests):
        for request in requests:
            steps = list(pairwise([END, *request.context.split()][-1:] + request.continuation.split()))
            yield Scored(
                sum(math.log(self.probability(*step)) for step in steps),
                greedy=all(self.next_word(word) == following for word, following in steps),
            )

    def probability(self, word, following):
        # All unknown words count as one more word.
        total = self.counts[word].total() + self.smoothing * (len(self.words) + 1)
        return (self.counts[word][following] + self.smoothing) / total

    def next_word(self, word, temperature=0, draws=None):
        chances = {following: self.probability(word, following) for following in self.words}
        if not temperature:
            return max(chances, key=chances.get)
        best = max(chances.values())
        return draws.choices(
            self.words, [(chance / best) ** (1 / temperature) for chance in chances.values()]
        )[0]
