"""--model and --model_args as a model of a manifest. Each type of model has a module."""

from collections.abc import Callable

from evalfleet.commands.lm_eval.command_line import CommandLine
from evalfleet.commands.lm_eval.models import endpoints, local, vllm
from evalfleet.commands.lm_eval.models.arguments import ModelArgs, refusal
from evalfleet.commands.lm_eval.models.base import Machine, Translated
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.text import listing, quote

_TYPES: dict[str, Callable[[Translated, ModelArgs, CommandLine, Machine], None]] = {
    **dict.fromkeys(("hf", "hf-auto", "huggingface"), local.translate),
    "vllm": vllm.translate,
    **dict.fromkeys(
        ("local-completions", "local-chat-completions", "openai-chat-completions"), endpoints.translate
    ),
}


def translate_model(line: CommandLine, machine: Machine) -> Translated:
    if line.model not in _TYPES:
        raise InvalidInputError(
            f"--model: evalfleet has no type {quote(line.model.partition('=')[0])}; use {listing(_TYPES)}. "
            "A server with OpenAI's API can be asked as local-completions or local-chat-completions"
        )
    args = ModelArgs(line.model_args)
    model = Translated(gen_kwargs=dict(line.gen_kwargs), shown_args=args.shown)
    args.ignore("max_batch_size")
    _TYPES[line.model](model, args, line, machine)
    if rest := args.take_rest():
        raise refusal(", ".join(rest), f"evalfleet has nothing like it for --model {line.model}; remove it")
    return model
