"""--model and --model_args as a model of a manifest."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from evalfleet.commands.lm_eval.command_line import CommandLine
from evalfleet.commands.lm_eval.model_args import ModelArgs, refusal
from evalfleet_api.endpoints import CREDENTIAL_NAME, without_keys
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.hashing import digest
from evalfleet_api.text import listing, quote

KEY_VARIABLE = "OPENAI_API_KEY"
_OPENAI_URL = "https://api.openai.com/v1/chat/completions"
_API_WINDOW = 2048
_VLLM_LENGTHS = ("max_model_len", "max_length")
# The harness hands vLLM all requests at once, and this many fill its default batch.
_VLLM_CONCURRENCY = 256
_DTYPES = {"half": "float16", "float": "float32"}
_SERVE_IT = "serve the model, and use --model vllm or local-completions"
_THINKING = (
    "thinking is not cut at a token of your choice; "
    "remove it, and set `generation.reasoning: Auto` in what --print-manifest prints"
)
_PREFIX = "an empty context is always the tokenizer's BOS or EOS token; remove it"
# A Chat API gets these --gen_kwargs as they are, in the harness too.
_CHAT_SETTINGS = {"reasoning_effort": "reasoningEffort", "chat_template_kwargs": "chatTemplateKwargs"}
_CHAT_BODY = ("presence_penalty", "frequency_penalty", "continue_final_message", "add_generation_prompt")

_Fields = dict[str, Any]


@dataclass(frozen=True)
class Machine:
    """What the translation needs to know of the place where it runs."""

    gpus: Sequence[str]
    has_api_key: bool
    # A manifest for a cluster gets the GPUs that the flags ask for, whatever this machine has.
    is_elsewhere: bool = False


@dataclass
class Translated:
    # The model's name in the harness's files.
    label: str = ""
    # The manifest's model, without its name.
    fields: _Fields = field(default_factory=dict)
    gen_kwargs: _Fields = field(default_factory=dict)
    shown_args: _Fields = field(default_factory=dict)
    window: int | None = None
    seed: int | None = None
    # The tokenizer with which tasks such as RULER measure the rows that they make.
    tokenizer: str | None = None
    # This machine's GPUs that the run may use.
    gpus: Sequence[str] = ()
    # What a launched server loads: folders or Hub ids.
    weights: list[str] = field(default_factory=list)
    # Variables for the tasks. Keys travel here, so that no manifest holds them.
    environment: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def translate_model(line: CommandLine, machine: Machine) -> Translated:
    if line.model not in _TYPES:
        raise InvalidInputError(
            f"--model: evalfleet has no type {quote(line.model.partition('=')[0])}; use {listing(_TYPES)}. "
            "A server with OpenAI's API can be asked as local-completions or local-chat-completions"
        )
    args = ModelArgs(line.model_args)
    model = Translated(gen_kwargs=dict(line.gen_kwargs), shown_args=args.shown)
    args.ignore("max_batch_size")
    args.refuse("think_end_token", _THINKING)
    _TYPES[line.model](model, args, line, machine)
    if rest := args.take_rest():
        raise refusal(", ".join(rest), f"evalfleet has nothing like it for --model {line.model}; remove it")
    return model


def _hugging_face(model: Translated, args: ModelArgs, line: CommandLine, machine: Machine) -> None:
    path = args.require("pretrained", what="a folder or an id on the Hub")
    dtype = (args.take("dtype", str) or "auto").removeprefix("torch.")
    if (dtype := _DTYPES.get(dtype, dtype)) not in ("auto", "float32", "float16", "bfloat16"):
        raise refusal("dtype", "use auto, float32, float16 or bfloat16")
    adapter, revision, add_bos = (
        args.take("peft", str),
        args.take("revision", str),
        args.take("add_bos_token", bool),
    )
    settings = _given(
        path=path,
        revision=revision,
        # The harness loads the adapter at the model's revision.
        adapter=adapter and _given(path=adapter, revision=revision),
        dtype=None if dtype == "auto" else dtype,
        addBOS=None if add_bos is None else "Always" if add_bos else "Never",
        trustRemoteCode=_trusts(args, line) or None,
    )
    is_spread = bool(args.take("parallelize", bool)) | bool(line.model_args.get("device_map"))
    args.refuse(
        "device_map", "use --device, or parallelize=True for several GPUs", unless=("auto", "balanced")
    )
    gpus = _place(model, args.take("device", str) or line.device, machine, is_spread=is_spread)
    model.label, model.tokenizer, model.window = adapter or path, path, args.take_count("max_length")
    model.fields = _given(huggingFace=settings, gpus=gpus or None, generation=_template_arguments(args))
    _hub_access(model, args)
    args.ignore("batch_size", "logits_cache", "attn_implementation", "low_cpu_mem_usage", "use_safetensors")
    args.ignore("max_memory_per_gpu", "max_cpu_memory", "offload_folder", "local_files_only")
    args.refuse("tokenizer", "the model's own is used; save this one in the model's folder", unless=(path,))
    args.refuse("backend", "only causal models are run here", unless=("default", "causal"))
    args.refuse("subfolder", "download that folder, and name it in pretrained", unless=("",))
    args.refuse("truncation", "prompts are cut only on the left; remove it", unless=(False,))
    args.refuse("use_fast_tokenizer", "the fast tokenizer is used; remove it", unless=(True,))
    args.refuse("softmax_dtype", "the softmax is in float32; remove it", unless=("float32", "torch.float32"))
    args.refuse("mixed_precision_dtype", "there is no autocast; use dtype")
    args.refuse("prefix_token_id", _PREFIX)
    args.refuse("delta", "add the weights up, and name the sum's folder in pretrained")
    args.refuse("max_gen_toks", "move it to --gen_kwargs")
    for key in ("load_in_4bit", "load_in_8bit"):
        args.refuse(key, "weights are not quantized as they load; save a quantized copy", unless=(False,))
    for key in ("autogptq", "gptqmodel", "gguf_file", "tp_plan"):
        args.refuse(key, _SERVE_IT, unless=(False,))


def _place(model: Translated, device: str | None, machine: Machine, *, is_spread: bool) -> int:
    """Chooses this machine's GPUs, and returns how many one copy of the model takes."""
    if device == "cpu":
        return 0
    found = re.fullmatch(r"cuda(?::(\d+))?", device if device and device != "auto" else "cuda:0")
    if found is None:
        raise InvalidInputError(f"--device: models run on cpu, cuda or cuda:N; for any other, {_SERVE_IT}")
    if not (machine.gpus or (machine.is_elsewhere and device)):
        remedy = "; add --device cuda for a manifest that books one" if machine.is_elsewhere else ""
        model.notes.append(f"this machine has no GPU, so the model runs on the CPU{remedy}")
        return 0
    if is_spread or found[1] is None or machine.is_elsewhere:
        model.gpus = machine.gpus
        return max(1, len(machine.gpus)) if is_spread else 1
    if int(found[1]) >= len(machine.gpus):
        raise InvalidInputError(f"--device: this machine's last GPU is cuda:{len(machine.gpus) - 1}")
    model.gpus = [machine.gpus[int(found[1])]]
    return 1


def _vllm(model: Translated, args: ModelArgs, line: CommandLine, machine: Machine) -> None:
    path = args.require("pretrained", what="a folder or an id on the Hub")
    own_tokenizer, adapter = args.take("tokenizer", str), args.take("lora_local_path", str)
    revision, tokenizer_revision = args.take("revision", str), args.take("tokenizer_revision", str)
    add_bos, lengths = args.take("add_bos_token", bool), [args.take_count(key) for key in _VLLM_LENGTHS]
    if all(lengths):
        raise refusal("max_length", "it means the same as max_model_len; keep one")
    tensor, pipeline, copies = (
        args.take_count(f"{kind}_parallel_size") for kind in ("tensor", "pipeline", "data")
    )
    size = (tensor or 1) * (pipeline or 1)
    model.label, model.tokenizer, model.window = path, own_tokenizer or path, lengths[0] or lengths[1]
    model.seed, model.gpus = args.take("seed", int), machine.gpus[: size * (copies or 1)]
    model.weights = list(filter(None, [path, adapter]))
    options = _given(
        revision=revision,
        tokenizer=own_tokenizer,
        tokenizer_revision=tokenizer_revision,
        max_model_len=model.window,
        tensor_parallel_size=tensor,
        pipeline_parallel_size=pipeline,
        trust_remote_code=_trusts(args, line) or None,
        enable_lora=True if adapter else None,
        lora_modules=adapter and f"adapter={adapter}",
    )
    generation = _template_arguments(args)
    _default_length(model, args)
    _hub_access(model, args)
    args.ignore("batch_size", "device", "swap_space")
    args.refuse("prefix_token_id", _PREFIX)
    args.refuse("truncation_side", "prompts are cut only on the left; remove it", unless=("left",))
    # The harness gives the rest to vLLM's engine, whose arguments are also the server's options.
    rest = args.take_rest()
    for key, value in rest.items():
        if without_keys({"extraBody": {key: value}})["extraBody"] != {key: value}:
            raise refusal(key, "the server's command is stored, so give it a key in a variable instead")
    command = ["vllm", "serve", path, "--host", "127.0.0.1", "--port", "$(PORT)"]
    command += [word for key, value in (options | rest).items() for word in _option(key, value)]
    tokenizer = _given(
        path=model.tokenizer,
        revision=tokenizer_revision or (None if own_tokenizer else revision),
        addBOS=None if add_bos is None else "Always" if add_bos else "Never",
    )
    settings = _given(
        model="adapter" if adapter else path,
        api="Completions",
        launch={"command": command},
        tokenizer=tokenizer,
        # A commit names its weights for good.
        revision=revision if not adapter and re.fullmatch("[0-9a-f]{40}", revision or "") else None,
        concurrency=_VLLM_CONCURRENCY * (copies or 1),
    )
    gpus = size if machine.gpus or machine.is_elsewhere or size > 1 else None
    model.fields = _given(openAI=settings, gpus=gpus, generation=generation)


def _option(key: str, value: object) -> list[str]:
    name = key.replace("_", "-")
    if isinstance(value, bool):
        return [f"--{name}" if value else f"--no-{name}"]
    values = value if isinstance(value, list) else [value]
    return [f"--{name}", *(item if isinstance(item, str) else json.dumps(item) for item in values)]


def _endpoint(model: Translated, args: ModelArgs, line: CommandLine, machine: Machine) -> None:
    is_chat, is_openai = "chat" in line.model, line.model.startswith("openai")
    model.label = args.require("model", "pretrained", what="the name that the endpoint knows the model by")
    url = args.take("base_url", str) or (_OPENAI_URL if is_openai else "")
    workers, attempts = args.take_count("num_concurrent"), args.take_count("max_retries")
    batch = str(line.model_args.get("batch_size") or line.batch_size)
    at_once = int(batch) if batch.isdecimal() and not is_chat else 1
    settings = _given(
        baseURL=_base_url(url, "/chat/completions" if is_chat else "/completions"),
        model=model.label,
        api="Chat" if is_chat else "Completions",
        tokenizer=_served_tokenizer(model, args, is_used=not is_chat),
        caFile=args.take("ca_cert_path", str),
        concurrency=workers and min(4096, workers * max(1, at_once)),
        retries=attempts and min(100, attempts - 1),
        timeoutSeconds=args.take("timeout", float),
        **_credentials(model, args, has_key=machine.has_api_key or is_openai),
    )
    length, model.seed = args.take_count("max_length") or _API_WINDOW, args.take("seed", int)
    model.window = None if is_chat else length
    kwargs, generation = model.gen_kwargs, {}
    if is_chat:
        generation = {ours: kwargs.pop(key) for key, ours in _CHAT_SETTINGS.items() if key in kwargs}
        settings |= _given(extraBody={key: kwargs.pop(key) for key in _CHAT_BODY if key in kwargs} or None)
    # The harness sends an endpoint the temperature, whatever do_sample says.
    if isinstance(temperature := kwargs.get("temperature"), int | float) and temperature > 0:
        kwargs["do_sample"] = True
    _default_length(model, args)
    model.fields = _given(openAI=settings, generation=generation or None)
    args.ignore("batch_size", "device", "max_images", "trust_remote_code", "truncate")
    args.refuse("custom_prefix_token_id", _PREFIX)
    args.refuse("use_fast_tokenizer", "the fast tokenizer is used; remove it", unless=(True,))
    args.refuse(
        "eos_string", "a server stops at its own EOS token; remove it, or list it in --gen_kwargs until"
    )
    harmless = (True,) if url.startswith("https:") else (True, False)
    args.refuse("verify_certificate", "name the server's certificate in ca_cert_path", unless=harmless)


def _base_url(url: str, ending: str) -> str:
    """The harness takes the address of the page itself."""
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = urlsplit("")
    path = parts.path.rstrip("/")
    if not (parts.scheme in ("http", "https") and path.endswith(ending)):
        raise refusal("base_url", f"give an address such as http://localhost:8000/v1{ending}")
    if (path := path.removesuffix(ending)).endswith("/chat"):
        raise refusal("base_url", "this is a Chat API's address; use --model local-chat-completions")
    if "@" in parts.netloc or without_keys({"baseURL": url})["baseURL"] != url:
        raise refusal("base_url", f"the address is stored, so give its key in {KEY_VARIABLE} or in header")
    return parts._replace(path=path).geturl()


def _served_tokenizer(model: Translated, args: ModelArgs, *, is_used: bool) -> _Fields | None:
    own, revision, add_bos = (
        args.take("tokenizer", str),
        args.take("revision", str),
        args.take("add_bos_token", bool),
    )
    backend = str(args.shown.get("tokenizer_backend", "auto")).lower()
    sends_tokens = args.take("tokenized_requests", bool) is not False and backend != "none"
    args.ignore("tokenizer_backend")
    model.tokenizer = own or model.label
    if not is_used:
        return None
    if not sends_tokens:
        model.notes.append("prompts are sent as text, so none is cut to max_length")
        return None
    if backend not in ("auto", "huggingface"):
        raise refusal(
            "tokenizer_backend",
            "use huggingface, with a folder or a Hub id in tokenizer, or None to send text",
        )
    if not own:
        model.notes.append(
            f"prompts are split by the tokenizer of {model.label}, from a folder or the Hub; "
            "if only the server knows that name, add tokenizer= to --model_args"
        )
    return _given(path=model.tokenizer, revision=revision, addBOS="Auto" if add_bos else "Never")


def _credentials(model: Translated, args: ModelArgs, *, has_key: bool) -> _Fields:
    key, headers = args.take("api_key", str, is_secret=True), args.take("header", dict, is_secret=True)
    # The harness uses these for a server's tokenizer, or not at all.
    for unused in ("auth_token", "token"):
        args.take(unused, str, is_secret=True)
    if not headers:
        model.environment |= {KEY_VARIABLE: key} if key else {}
        return {"apiKeyEnv": KEY_VARIABLE} if key or has_key else {}
    # As in the harness, these replace the header with the key.
    variables = {}
    for name, value in headers.items():
        variable = "HEADER_" + re.sub(r"[^A-Z]+", "_", name.upper())
        # Another header may choose the model, and only its variable's name is part of the model's identity.
        variables[name] = variable if CREDENTIAL_NAME.search(name) else f"{variable}_{digest(value)[:8]}"
        model.environment[variables[name]] = str(value)
    return {"headersFromEnv": variables}


def _trusts(args: ModelArgs, line: CommandLine) -> bool:
    return bool(args.take("trust_remote_code", bool)) or line.trust_remote_code


def _template_arguments(args: ModelArgs) -> _Fields | None:
    arguments = (args.take("chat_template_args", dict) or {}) | _given(
        enable_thinking=args.take("enable_thinking", bool)
    )
    return {"chatTemplateKwargs": arguments} if arguments else None


def _default_length(model: Translated, args: ModelArgs) -> None:
    """max_gen_toks is for a task that sets no length, so it goes under the name of lowest priority."""
    if length := args.take_count("max_gen_toks"):
        model.gen_kwargs.setdefault("max_completion_tokens", length)


def _hub_access(model: Translated, args: ModelArgs) -> None:
    for key in ("token", "use_auth_token", "hf_token"):
        # True asks for the token of the machine's login, which is used anyway.
        if isinstance(args.shown.get(key), bool):
            args.ignore(key)
        elif token := args.take(key, str, is_secret=True):
            model.environment["HF_TOKEN"] = token
    if folder := args.take("cache_dir", str):
        model.environment["HF_HUB_CACHE"] = folder


def _given(**values: object) -> _Fields:
    return {name: value for name, value in values.items() if value is not None}


_TYPES: dict[str, Callable[[Translated, ModelArgs, CommandLine, Machine], None]] = {
    **dict.fromkeys(("hf", "hf-auto", "huggingface"), _hugging_face),
    "vllm": _vllm,
    **dict.fromkeys(("local-completions", "local-chat-completions", "openai-chat-completions"), _endpoint),
}
