"""From the harness's requests to ours, for one model.

Where the model's tokenizer is known, a request holds tokens. So the harness's rules for splitting and
cutting a prompt are applied here once, and every engine gets exactly the input that the harness would give.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from pydantic import JsonValue

from evalfleet_api.datasets import Dataset
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.models import Model
from evalfleet_api.text import count
from evalfleet_store.keys import RequestMaker
from evalfleet_store.plans import Refusal
from evalfleet_store.requests import GenerationRequest, Prompt, Request, pack_tokens
from evalfleet_task.datasets import Example
from evalfleet_task.datasets.harness import HarnessRows
from evalfleet_task.harness import cells, definitions
from evalfleet_task.harness.loading import settings_of
from evalfleet_task.harness.questions import Call, Conversation, Question
from evalfleet_task.models import windows
from evalfleet_task.models.base import Prompter
from evalfleet_task.models.kinds import harness_tokenizer
from evalfleet_task.planning.pairs import Line, planned_row
from evalfleet_task.planning.prompts import Rendered, laid_over

# Their texts are tokenized together, on all cores.
_ROWS_AT_ONCE = 64
_HARNESS_NAMES = {
    "maxTokens": "max_gen_toks",
    "stop": "until",
    "temperature": "temperature",
    "topP": "top_p",
    "topK": "top_k",
    "minP": "min_p",
    "repetitionPenalty": "repetition_penalty",
}
_NEEDS_TOKENIZER = "name the model's tokenizer in openAI.tokenizer"


class _RejectedError(Exception):
    """The harness would stop at this row."""


class _Asked(NamedTuple):
    requests: list[Request]
    tokens: int
    cut: int = 0


class HarnessAsking:
    def __init__(
        self, model: Model, dataset: Dataset, rows: HarnessRows, prompter: Prompter, maker: RequestMaker
    ) -> None:
        self.model, self._dataset, self._rows = model, dataset, rows
        self._prompter, self._maker = prompter, maker
        self._tokenizer = harness_tokenizer(model, prompter, rows.root)
        self._chats = _chats(model, settings_of(dataset).apply_chat_template)
        self._window = dataset.window or (self._tokenizer.window if self._tokenizer else None)
        # A server takes one token less than its length, and generates one more even where it only scores.
        self._is_served = model.hugging_face is None
        self._given = laid_over([model.generation, dataset.generation])
        self._cut_rows = self._cut_tokens = 0
        self._encoded: dict[str, list[int]] = {}
        self.first: Rendered | None = None
        self.scores_choices = False
        if dataset.window and prompter.window and dataset.window > prompter.window:
            raise InvalidInputError(f"window is more than the model's {prompter.window:,} tokens; lower it")

    @property
    def settings(self) -> dict[str, JsonValue]:
        """The harness takes a reply as it is, with any thinking in it."""
        reasoning = self._given.reasoning or "Never"
        return self._given.dump() | {
            "reasoning": reasoning,
            "chatTemplate": self._chats,
            "window": self._window,
        }

    def lines(self) -> Iterator[Line]:
        rows = list(zip(self._rows.examples, self._rows.questions(self._chats), strict=True))
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = [
                (example, question, self._prompts(question))
                for example, question in rows[start : start + _ROWS_AT_ONCE]
            ]
            if self._tokenizer:
                texts = [
                    text
                    for _, question, prompts in some
                    for call, prompt in zip(question.calls, prompts, strict=True)
                    for text in _texts_of(call, str(prompt))
                ]
                self._encoded = dict(zip(texts, self._tokenizer.encode(texts), strict=True))
            for example, question, prompts in some:
                try:
                    yield self._line(example, question, prompts)
                except InvalidInputError as error:
                    raise InvalidInputError(f"task {question.task}: {error}") from None

    def warnings(self) -> Iterator[str]:
        if self._cut_rows:
            yield (
                f"{count(self._cut_rows, 'row')} lost up to {self._cut_tokens:,} tokens on the left, to fit "
                f"{self._window:,} as in the harness; see cutTokens in the rows"
            )

    def _prompts(self, question: Question) -> list[Prompt]:
        """A row's choices share their conversation, which is rendered once."""
        texts = dict.fromkeys(call.text for call in question.calls)
        rendered = {text: self._prompt(text, question.task) for text in texts}
        return [rendered[call.text] for call in question.calls]

    def _prompt(self, text: str, task: str) -> Prompt:
        if self.model.api == "Chat" or (self.model.answers and isinstance(text, Conversation)):
            if not isinstance(text, Conversation):
                raise InvalidInputError(f"task {task} gives plain text, which a Chat API does not take")
            if text.is_begun and not _continues_replies(self.model):
                raise InvalidInputError(
                    f"task {task} begins the reply (gen_prefix), which a Chat API would take for a finished "
                    "turn; use api Completions, or for vLLM and SGLang set openAI.extraBody to "
                    "{continue_final_message: true, add_generation_prompt: false}"
                )
            return text.messages
        if not isinstance(text, Conversation):
            return text
        if self._tokenizer is None:
            raise InvalidInputError(f"a chat template needs a tokenizer; {_NEEDS_TOKENIZER}, or use api Chat")
        effort = {"reasoning_effort": self._given.reasoning_effort} if self._given.reasoning_effort else {}
        arguments = (self._given.chat_template_kwargs or {}) | effort
        return self._tokenizer.render_chat(text.messages, arguments, is_begun=text.is_begun)

    def _line(self, example: Example, question: Question, prompts: Sequence[Prompt]) -> Line:
        asked, described = list[_Asked](), []
        refusal: Refusal | None = None
        for call, prompt in zip(question.calls, prompts, strict=True):
            argument = (
                {**call.argument, **self._overrides} if call.kind == "generate_until" else call.argument
            )
            try:
                asked.append(self._ask(call._replace(argument=argument), prompt))
            except _RejectedError as error:
                refusal = "rejected", f"{example.origin}: {error}"
                asked.append(_Asked([], 0))
            fields = {"type": call.kind, "keys": len(asked[-1].requests), "argument": cells.plain(argument)}
            fields |= {} if prompt == prompts[0] else {"prompt": prompt}
            described.append(fields | ({} if call.repeats == 1 else {"repeats": call.repeats}))
        requests = [] if refusal else [request for one in asked for request in one.requests]
        first, cut = next(iter(prompts), ""), max((one.cut for one in asked), default=0)
        self._cut_rows, self._cut_tokens = self._cut_rows + (cut > 0), max(self._cut_tokens, cut)
        ranked = tuple(
            (str(prompt), call.argument)
            for call, prompt in zip(question.calls, prompts, strict=True)
            # Those without a context only normalise the others.
            if call.kind == "loglikelihood" and (prompt or not first)
        )
        example = replace(
            example, choices=tuple(end for _, end in ranked), inputs={"requests": described, **question.exact}
        )
        row = planned_row(example, first, [request.key for request in requests], refusal, 0)
        written = sum(request.max_tokens for request in requests if isinstance(request, GenerationRequest))
        rendered = Rendered(example, first, ranked, max((one.tokens for one in asked), default=0), written)
        self.first = self.first or rendered
        return Line(replace(row, cut_tokens=cut), rendered, requests)

    def _ask(self, call: Call, prompt: Prompt) -> _Asked:
        if call.kind == "generate_until":
            return self._generation(prompt, call)
        if not self.model.gives_likelihoods:
            raise InvalidInputError(
                "it needs log-likelihoods, which a Chat API does not give; "
                "use api Completions, or a task whose output_type is generate_until"
            )
        self.scores_choices = True
        assert isinstance(prompt, str)
        return (
            self._likelihood(prompt, call.argument)
            if call.kind == "loglikelihood"
            else self._document(prompt)
        )

    @cached_property
    def _overrides(self) -> dict[str, Any]:
        """The manifest's settings under the harness's names. They are laid over a task's own."""
        given = self._given.dump()
        if "baseStop" in given and not self._chats:
            given["stop"] = given["baseStop"]
        named = {_HARNESS_NAMES[name]: value for name, value in given.items() if name in _HARNESS_NAMES}
        return named | ({"do_sample": named["temperature"] > 0} if "temperature" in named else {})

    @cached_property
    def _inherited(self) -> dict[str, Any]:
        """The model's own settings, which lie beneath a task's."""
        defaults = self._tokenizer.generation_defaults if self._tokenizer else {}
        names = (*definitions.SAMPLING, *definitions.NEUTRAL)
        return {name: defaults[name] for name in names if name in defaults}

    def _generation(self, prompt: Prompt, call: Call) -> _Asked:
        try:
            decoding = definitions.decoding_of(self._inherited | call.argument)
        except InvalidInputError as error:
            raise InvalidInputError(f"with the model's generation_config.json, {error}") from None
        tasks = settings_of(self._dataset)
        # As under the harness's vllm, a server is not stopped while the model may be thinking.
        is_held = tasks.think_end_token and self._is_served and isinstance(prompt, str)
        decoding = decoding._replace(
            stop=(*(() if is_held else decoding.stop), *filter(None, [tasks.eos_string]))
        )
        given, is_chat = self._given, not isinstance(prompt, str)
        settings = GenerationRequest(
            "",
            "",
            **decoding._asdict(),
            reasoning=given.reasoning or "Never",
            reasoning_effort=given.reasoning_effort if is_chat else None,
            chat_template_kwargs=given.chat_template_kwargs if is_chat else None,
            written=tuple(given.dump()),
        )
        cut = 0
        if self._tokenizer and self._window and isinstance(prompt, str):
            room = self._window - self._is_served - decoding.max_tokens
            if room < 1:
                raise InvalidInputError(
                    f"it generates up to {decoding.max_tokens:,} tokens, which leaves no room for a "
                    f"prompt in {self._window:,}; lower max_gen_toks in lmEval.genKwargs"
                )
            tokens, cut = _last(self._encoded[prompt], room)
            prompt, size = self._tokenizer.decode(tokens) if cut else prompt, len(tokens)
            settings = replace(settings, tokens=pack_tokens(tokens))
        else:
            (size,) = self._prompter.count_tokens([prompt])
        return _Asked(
            [self._maker.generation(prompt, settings, one) for one in range(call.repeats)], size, cut
        )

    def _likelihood(self, context: str, continuation: str) -> _Asked:
        start, whole = context.rstrip(), context + continuation
        if self._tokenizer is None or self._window is None:
            (size,) = self._prompter.count_tokens([whole])
            return _Asked([self._maker.likelihood(start, whole[len(start) :])], size)
        if context:
            # The split is by count, even where a token spans the seam.
            given, scored = self._encoded[start], self._encoded[whole][len(self._encoded[start]) :]
        else:
            (scored,), given = self._tokenizer.encode([continuation], bare=True), [self._prefix()]
            scored = scored[1:] if scored[:1] == given else scored
        # A local model is not fed the last token.
        room = self._window + (-1 if self._is_served else 1) - len(scored)
        if not (given and scored) or room < 1:
            problem = "is longer than the window" if given and scored else "or its context holds no token"
            raise _RejectedError(f"the continuation {continuation!r:.80} {problem}")
        given, cut = _last(given, room)
        return _Asked([self._maker.token_likelihood(given, scored)], len(given) + len(scored), cut)

    def _document(self, text: str) -> _Asked:
        if self._window is None or (self._tokenizer is None and self.model.open_ai is None):
            raise InvalidInputError(f"it scores whole documents in windows of tokens; {_NEEDS_TOKENIZER}")
        size = max(1, self._window - 2 * self._is_served)
        if self._tokenizer is None:
            prefix = (self.model.open_ai and self.model.open_ai.prefix_token) or ""
            return _Asked([self._maker.document(text, size, prefix)], self._prompter.count_tokens([text])[0])
        tokens = self._encoded[text]
        parts = windows.rolling_windows(self._prefix(), tokens, size)
        return _Asked([self._maker.token_likelihood(part[:at], part[at:]) for part, at in parts], len(tokens))

    def _prefix(self) -> int:
        if self._tokenizer is None or self._tokenizer.prefix is None:
            raise InvalidInputError(
                "the model's tokenizer has no BOS or EOS token to stand for an empty context"
            )
        return self._tokenizer.prefix


def _chats(model: Model, asked: bool | None) -> bool:
    own = model.hugging_face.chat_template if model.hugging_face else None
    if asked is None:
        return model.api == "Chat" or own == "Always"
    if model.api == "Chat" and not asked:
        raise InvalidInputError("applyChatTemplate is false, but a Chat API always applies one; remove that")
    return asked and own != "Never"


def _continues_replies(model: Model) -> bool:
    return model.open_ai is None or bool((model.open_ai.extra_body or {}).get("continue_final_message"))


def _texts_of(call: Call, prompt: str) -> tuple[str, ...]:
    """What must be tokenized for it."""
    return (prompt.rstrip(), prompt + call.argument) if call.kind == "loglikelihood" else (prompt,)


def _last(tokens: list[int], room: int) -> tuple[list[int], int]:
    return tokens[-room:], max(0, len(tokens) - room)
