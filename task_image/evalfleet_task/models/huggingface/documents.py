"""A document becomes one job for each of its windows, and their replies become one again."""

from collections.abc import Iterable

from evalfleet_store.requests import Failure, Likelihood, LikelihoodRequest, Reply
from evalfleet_task.models import windows
from evalfleet_task.models.huggingface.jobs import Bounds, Scoring
from evalfleet_task.models.huggingface.tokens import Tokenizer


class Documents:
    """The documents in flight. All the jobs of a document have its key."""

    def __init__(self, tokenizer: Tokenizer, bounds: Bounds) -> None:
        self._tokenizer = tokenizer
        self._bounds = bounds
        # The number of each document's windows, and the replies that have come.
        self._open: dict[str, tuple[int, list[Reply]]] = {}

    def split(self, request: LikelihoodRequest) -> list[Scoring] | Reply:
        """The jobs, or the reply if there are none."""
        assert request.window is not None
        prefix, tokens = self._tokenizer.encode_document(request.continuation)
        if prefix is None:
            return Failure(
                request.key, "rejected", "the tokenizer has no BOS or EOS token to start a document"
            )
        if not tokens:
            return windows.total(request.key, [])
        # A window's last token is only predicted, so it takes no place in the model's window.
        fed = min(request.window, len(tokens))
        if objection := self._bounds.objection([prefix, *tokens], 1, max(1, fed - 1), "a window"):
            return Failure(request.key, "rejected", objection)
        jobs = []
        for window in windows.rolling_windows(prefix, tokens, request.window):
            jobs.append(job := Scoring(window.tokens[:-1]))
            job.add(request.key, window.tokens[window.first_scored :])
        self._open[request.key] = len(jobs), []
        return jobs

    def joined(self, replies: Iterable[Reply]) -> list[Reply]:
        """The replies of windows are held back until their document is complete. Others pass through."""
        ready = []
        for reply in replies:
            if reply.key not in self._open:
                ready.append(reply)
                continue
            wanted, parts = self._open[reply.key]
            parts.append(reply)
            if len(parts) == wanted:
                del self._open[reply.key]
                failure = next((part for part in parts if isinstance(part, Failure)), None)
                scored = [part for part in parts if isinstance(part, Likelihood)]
                ready.append(failure or windows.total(reply.key, scored))
        return ready
