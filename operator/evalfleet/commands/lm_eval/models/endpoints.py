"""The API types of --model as an `openAI` model."""

import re
from urllib.parse import urlsplit

from evalfleet.commands.lm_eval.command_line import CommandLine
from evalfleet.commands.lm_eval.models.arguments import ModelArgs, refusal
from evalfleet.commands.lm_eval.models.base import (
    NO_PREFIX,
    Fields,
    Machine,
    Translated,
    default_length,
    given,
    read_think_end,
)
from evalfleet_api.endpoints import CREDENTIAL_NAME, without_keys
from evalfleet_api.hashing import digest

KEY_VARIABLE = "OPENAI_API_KEY"
_OPENAI_URL = "https://api.openai.com/v1/chat/completions"
_TAKEN_FOR_REASONING = re.compile("o[134]|5")
_API_WINDOW = 2048
# A Chat API gets these --gen_kwargs as they are, in the harness too.
_CHAT_SETTINGS = {"reasoning_effort": "reasoningEffort", "chat_template_kwargs": "chatTemplateKwargs"}
_CHAT_BODY = ("presence_penalty", "frequency_penalty", "continue_final_message", "add_generation_prompt")


def translate(model: Translated, args: ModelArgs, line: CommandLine, machine: Machine) -> None:
    is_chat, is_openai = "chat" in line.model, line.model.startswith("openai")
    model.label = args.require("model", "pretrained", what="the name that the endpoint knows the model by")
    url = args.take("base_url", str) or (_OPENAI_URL if is_openai else "")
    workers, attempts = args.take_count("num_concurrent"), args.take_count("max_retries")
    batch = str(line.model_args.get("batch_size") or line.batch_size)
    at_once = int(batch) if batch.isdecimal() and not is_chat else 1
    settings = given(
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
        settings |= given(extraBody={key: kwargs.pop(key) for key in _CHAT_BODY if key in kwargs} or None)
    # The harness sends an endpoint the temperature, whatever do_sample says.
    if isinstance(temperature := kwargs.get("temperature"), int | float) and temperature > 0:
        kwargs["do_sample"] = True
    # For an endpoint, the harness puts this name above a task's own max_gen_toks.
    if "max_tokens" in kwargs:
        kwargs["max_gen_toks"] = kwargs["max_tokens"]
    if is_openai and _TAKEN_FOR_REASONING.search(model.label):
        kwargs |= {"until": [], "temperature": 1, "do_sample": True}
        model.notes.append(
            f"as in the harness, {model.label} is asked at temperature 1 and with no stop string"
        )
    if is_chat:
        read_think_end(model, args)
    default_length(model, args)
    model.fields = given(openAI=settings, generation=generation or None)
    args.ignore("batch_size", "device", "max_images", "trust_remote_code", "truncate")
    args.refuse("custom_prefix_token_id", NO_PREFIX)
    args.refuse("use_fast_tokenizer", "the fast tokenizer is used; remove it", unless=(True,))
    model.eos_string = args.take("eos_string", str)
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


def _served_tokenizer(model: Translated, args: ModelArgs, *, is_used: bool) -> Fields | None:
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
    return given(path=model.tokenizer, revision=revision, addBOS="Auto" if add_bos else "Never")


def _credentials(model: Translated, args: ModelArgs, *, has_key: bool) -> Fields:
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
