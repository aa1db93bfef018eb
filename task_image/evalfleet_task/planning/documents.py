"""Planning for method Perplexity: each row is one request, which the engine cuts into windows."""

from collections.abc import Iterator, Sequence

from evalfleet_api.datasets import Dataset
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.models import Model
from evalfleet_task.datasets import Example
from evalfleet_task.models.base import Prompter
from evalfleet_task.planning.prompts import Rendered, Renderer


class DocumentRenderer(Renderer):
    """A document is given as it is, with no chat template and at any length."""

    def __init__(self, model: Model, dataset: Dataset, prompter: Prompter) -> None:
        super().__init__(dataset, prompter, output_tokens=0)
        self.window = _window(model, dataset.window, prompter.window)
        self.prefix = (model.open_ai.prefix_token if model.open_ai else None) or ""

    def render(self, examples: Sequence[Example]) -> Iterator[Rendered]:
        for example in examples:
            # One at a time, since a tokenizer takes far more memory than the text.
            [tokens] = self._prompter.count_tokens([example.prompt])
            yield Rendered(example, example.prompt, (), tokens, 0)

    def fits(self, row: Rendered) -> bool:
        return True


def _window(model: Model, named: int | None, own: int | None) -> int:
    if model.custom:
        problem = "a custom backend does not show its tokens; use a huggingFace or openAI model"
    elif not model.gives_likelihoods:
        problem = "the Chat API gives no log-likelihoods; use api Completions"
    elif named and own and named > own:
        problem = f"the dataset's window is {named:,}, and the model's is {own:,}; lower the dataset's"
    elif window := named or own:
        return window
    else:
        # A server's context is not taken for it, since a restart could change that in the middle of a score.
        problem = "the score depends on the model's window, which is not known; set window on the dataset"
    raise InvalidInputError(f"method Perplexity: {problem}")
