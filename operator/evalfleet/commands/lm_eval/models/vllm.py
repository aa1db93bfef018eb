"""--model vllm as a server that the task launches."""

import json
import re

from evalfleet.commands.lm_eval.command_line import CommandLine
from evalfleet.commands.lm_eval.models.arguments import ModelArgs, refusal
from evalfleet.commands.lm_eval.models.base import (
    NO_PREFIX,
    Machine,
    Translated,
    bos_mode,
    default_length,
    given,
    hub_access,
    template_arguments,
    trusts,
)
from evalfleet_api.endpoints import without_keys

_LENGTHS = ("max_model_len", "max_length")
# The harness hands vLLM all requests at once, and this many fill its default batch.
_CONCURRENCY = 256


def translate(model: Translated, args: ModelArgs, line: CommandLine, machine: Machine) -> None:
    path = args.require("pretrained", what="a folder or an id on the Hub")
    own_tokenizer, adapter = args.take("tokenizer", str), args.take("lora_local_path", str)
    revision, tokenizer_revision = args.take("revision", str), args.take("tokenizer_revision", str)
    add_bos, lengths = bos_mode(args), [args.take_count(key) for key in _LENGTHS]
    if all(lengths):
        raise refusal("max_length", "it means the same as max_model_len; keep one")
    tensor, pipeline, copies = (
        args.take_count(f"{kind}_parallel_size") for kind in ("tensor", "pipeline", "data")
    )
    size = (tensor or 1) * (pipeline or 1)
    model.label, model.tokenizer, model.window = path, own_tokenizer or path, lengths[0] or lengths[1]
    model.seed, model.gpus = args.take("seed", int), machine.gpus[: size * (copies or 1)]
    model.weights = list(filter(None, [path, adapter]))
    options = given(
        revision=revision,
        tokenizer=own_tokenizer,
        tokenizer_revision=tokenizer_revision,
        max_model_len=model.window,
        tensor_parallel_size=tensor,
        pipeline_parallel_size=pipeline,
        trust_remote_code=trusts(args, line) or None,
        enable_lora=True if adapter else None,
        lora_modules=adapter and f"adapter={adapter}",
    )
    generation = template_arguments(model, args)
    default_length(model, args)
    hub_access(model, args)
    args.ignore("batch_size", "device", "swap_space")
    args.refuse("prefix_token_id", NO_PREFIX)
    args.refuse("truncation_side", "prompts are cut only on the left; remove it", unless=("left",))
    # The harness gives the rest to vLLM's engine, whose arguments are also the server's options.
    args.ignore("disable_log_stats")
    rest = args.take_rest()
    for key, value in rest.items():
        if without_keys({"extraBody": {key: value}})["extraBody"] != {key: value}:
            raise refusal(key, "the server's command is stored, so give it a key in a variable instead")
    command = ["vllm", "serve", path, "--host", "127.0.0.1", "--port", "$(PORT)"]
    command += [word for key, value in (options | rest).items() for word in _option(key, value)]
    tokenizer = given(
        path=model.tokenizer,
        revision=tokenizer_revision or (None if own_tokenizer else revision),
        addBOS=add_bos,
    )
    settings = given(
        model="adapter" if adapter else path,
        api="Completions",
        launch={"command": command},
        tokenizer=tokenizer,
        # The harness changes these two of vLLM's defaults.
        extraBody={"skip_special_tokens": False, "spaces_between_special_tokens": False},
        # A commit names its weights for good.
        revision=revision if not adapter and re.fullmatch("[0-9a-f]{40}", revision or "") else None,
        concurrency=_CONCURRENCY * (copies or 1),
    )
    gpus = size if machine.gpus or machine.is_elsewhere or size > 1 else None
    model.fields = given(openAI=settings, gpus=gpus, generation=generation)


def _option(key: str, value: object) -> list[str]:
    name = key.replace("_", "-")
    if isinstance(value, bool):
        return [f"--{name}" if value else f"--no-{name}"]
    values = value if isinstance(value, list) else [value]
    return [f"--{name}", *(item if isinstance(item, str) else json.dumps(item) for item in values)]
