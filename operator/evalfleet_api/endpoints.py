"""The `openAI` block of a model."""

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from evalfleet_api.schedulers import as_text
from evalfleet_api.schema import JsonObject, Line, Settings, rules

_ONE_PLACE = "set exactly one of baseURL and launch"
_STORED = "the manifest is stored with the results, so keep keys out of it"
# The fields that evalfleet sends itself, or whose responses it could not read.
_OWN_FIELDS = {
    **dict.fromkeys(["messages", "prompt", "echo", "stream"], "remove it"),
    **dict.fromkeys(["max_tokens", "max_completion_tokens"], "use generation.maxTokens"),
    "temperature": "use generation.temperature",
    "stop": "use generation.stop",
    "model": "use openAI.model",
    "n": "use the dataset's repeats",
}
_HIDDEN = "***"
# Matches the name of a header or a URL parameter that holds a credential.
CREDENTIAL_NAME = re.compile(
    r"(auth|authorization|authentication|key|token|secret|cookie|password|passwd|credentials?|signature|jwt"
    r"|session|\bsig|^code$)(?![a-z])",
    re.IGNORECASE,
)
_KEY_FIELD = re.compile(
    r"(key|token|secret|password|passwd|credentials?|authorization|^auth)$", re.IGNORECASE
)
_HARMLESS_FIELD = re.compile(
    r"(cache|routing|idempotency|partition|sort)[-_]?key$"
    r"|(^|_)(eos|eot|bos|pad|unk|sep|cls|mask|stop|start|begin|end|special|think|thinking)_?token$",
    re.IGNORECASE,
)
# Such as <|im_end|> or [INST].
_SPECIAL_TOKEN = re.compile(r"<.*>|\[.*\]")
_PARAMETER = re.compile(r"(?<=[?&])([^=&#]+)=([^&#]+)")
# The keys inside these fields describe a model's output, and are never credentials.
_FREE_FIELDS = ("logit_bias", "response_format", "guided_json", "json_schema", "structured_outputs", "tools")
_KEY_OPTION = re.compile(r"(--(?:api|admin[-_]api|hf)[-_](?:key|token)[= ])[\w.~+/=-]{16,}")


def _is_not_a_key(value: str) -> str:
    if any(len(word) >= 20 and not (word.isalpha() or word.isupper()) for word in value.split("_")):
        raise ValueError("this looks like the key itself; give the name of the variable that holds it")
    return value


Variable = Annotated[
    str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", max_length=128), AfterValidator(_is_not_a_key)
]
Argument = Annotated[
    str,
    Field(max_length=32768, pattern=r"^[^\x00]*$"),
    BeforeValidator(as_text),
    WithJsonSchema({"x-kubernetes-int-or-string": True}),
]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$", max_length=128)]
HeaderValue = Annotated[str, Field(pattern=r"^[ -~]*$", max_length=1024)]


class ServerLaunch(Settings):
    """In place of baseURL: a server that each inference task starts on its own GPUs, and stops."""

    command: list[Argument] = Field(
        min_length=1,
        max_length=256,
        description="The program and its arguments, with $(PORT) for the port. No shell reads them. "
        "Part of the model's identity.",
    )
    ready_path: str | None = Field(
        None,
        pattern=r"^/[!-~]*$",
        max_length=256,
        description="A page that answers 200 when the server is ready. Default: /health, else /v1/models.",
    )


class ServedTokenizer(Settings):
    """The model's tokenizer. With it, lmEval datasets render, split and cut prompts as the harness does."""

    path: Line = Field(description="A folder, or an id on the Hugging Face Hub.")
    revision: Line = Field("main", description="A branch, tag or commit on the Hub.")
    add_bos: Literal["Auto", "Always", "Never"] = Field(
        "Auto",
        alias="addBOS",
        description="Whether a prompt that lacks a BOS token gets one. Auto: if the tokenizer adds it.",
    )


class OpenAI(Settings):
    """A model behind an OpenAI-compatible endpoint."""

    model_config = ConfigDict(json_schema_extra=rules(("has(self.baseURL) != has(self.launch)", _ONE_PLACE)))

    base_url: Line | None = Field(None, alias="baseURL", description="The address before /chat/completions.")
    launch: ServerLaunch | None = None
    model: Line = Field(description="The name that the endpoint knows the model by.")
    revision: Line | None = Field(
        None,
        description="Your label for the weights behind the name. Change it when they change. "
        "Without one, answers are reused only inside their experiment, and only from the same address.",
    )
    moved_from: Line | None = Field(
        None,
        description="The baseURL that this same model had when the experiment began. "
        "It keeps the answers of a model without a revision, whose server has moved.",
    )
    served_as: list[Line] | None = Field(
        None,
        min_length=1,
        max_length=32,
        description="Every name that the endpoint's replies may give this model. "
        "Default: any one name, which must not change within an experiment.",
    )
    api: Literal["Chat", "Completions"] = Field(
        "Chat", description="Completions takes plain text, with no chat template, and gives log-likelihoods."
    )
    opens_thinking: bool | None = Field(
        None,
        description="Whether the server's chat template opens the model's thinking, so that a reply which is "
        "cut off before any mark is thinking. Default: vLLM and llama.cpp are asked. No answer's key has it.",
    )
    prefix_token: Line | None = Field(
        None,
        description="For method Perplexity: the text of the token that a document's first token is "
        "conditioned on, such as <|endoftext|>. Default: the BOS token, if the server's tokenizer adds one.",
    )
    tokenizer: ServedTokenizer | None = None
    api_key_env: Variable | None = Field(
        None, description="The name of the environment variable that holds the key, never the key itself."
    )
    headers: dict[HeaderName, HeaderValue] | None = Field(
        None,
        max_length=32,
        description="More headers. Only a hash of each value is stored with the results. "
        "Whoever can read the run sees them, so put secrets under headersFromEnv.",
    )
    headers_from_env: dict[HeaderName, Variable] | None = Field(
        None, max_length=32, description="More headers, each with the variable that holds its value."
    )
    ca_file: Line | None = Field(None, description="PEM certificates to trust beside the system's.")
    extra_body: JsonObject | None = Field(
        None, description="More fields for every request. Part of the model's identity."
    )
    concurrency: int = Field(16, ge=1, le=4096, description="The most requests in flight, for the whole run.")
    requests_per_minute: int | None = Field(
        None, ge=1, le=10**9, description="For the whole run, retries included."
    )
    tokens_per_minute: int | None = Field(
        None, ge=1, le=10**12, description="For the whole run. A request counts as its prompt and maxTokens."
    )
    timeout_seconds: float = Field(600, gt=0, le=86400, description="How long one request may take.")
    retries: int = Field(5, ge=0, le=100, description="How often a failed request is sent again.")

    @property
    def key_variables(self) -> list[str]:
        return list(filter(None, [self.api_key_env, *(self.headers_from_env or {}).values()]))

    @field_validator("base_url", "moved_from")
    @classmethod
    def _is_an_address_without_secrets(cls, value: str | None) -> str | None:
        if value is None:
            return None
        url = urlsplit(value)
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
            raise ValueError("write an address such as http://localhost:8000/v1")
        if url.username or url.password or re.search(r"(key|token|secret)=", url.query, re.IGNORECASE):
            raise ValueError(f"{_STORED}: use apiKeyEnv")
        return value

    @field_validator("headers")
    @classmethod
    def _hold_no_secrets(cls, value: dict[str, str] | None) -> dict[str, str] | None:
        for name in value or ():
            if re.search(r"(authorization|key|token|secret|cookie|password)$", name, re.IGNORECASE):
                raise ValueError(f"a manifest is no place for keys: put {name} under headersFromEnv")
        return value

    @field_validator("extra_body")
    @classmethod
    def _adds_and_replaces_nothing(cls, value: dict[str, Any] | None) -> dict[str, Any] | None:
        for name in _OWN_FIELDS.keys() & (value or ()):
            raise ValueError(f"{name} cannot be set here; {_OWN_FIELDS[name]}")
        return value

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if (self.base_url is None) == (self.launch is None):
            raise ValueError(_ONE_PLACE)
        return self


def without_keys(settings: dict[str, Any]) -> dict[str, Any]:
    """An `openAI` block, with `***` for each key that was written into its address, body or command."""
    for field in ("baseURL", "movedFrom"):
        if isinstance(address := settings.get(field), str):
            settings = settings | {field: _PARAMETER.sub(_without_key_parameter, address)}
    if "extraBody" in settings:
        settings = settings | {"extraBody": _without_key_fields(settings["extraBody"])}
    launch = settings.get("launch")
    if isinstance(launch, dict) and isinstance(words := launch.get("command"), list):
        command = [_without_key_option(*pair) for pair in zip(["", *words], words, strict=False)]
        settings = settings | {"launch": launch | {"command": command}}
    return settings


def key_refusal(settings: OpenAI) -> str | None:
    """Refuses a block in which `without_keys` hid a key, since the block is stored and hashed."""
    for field, address in (("baseURL", settings.base_url), ("movedFrom", settings.moved_from)):
        for name, value in _PARAMETER.findall(address or ""):
            if value == _HIDDEN:
                return f"{field} has a key after {name}=; {_STORED}: use apiKeyEnv or headersFromEnv"
    body = settings.extra_body or {}
    for name, value in body.items():
        if _without_key_fields(value, name, "") != value:
            return f"extraBody.{name} holds a key or a header; {_STORED}: use apiKeyEnv or headersFromEnv"
    words = " ".join(settings.launch.command) if settings.launch else ""
    if found := re.search(r"(--[\w-]+(?:key|token))[= ]\*\*\*", words):
        return f"launch.command has a key after {found[1]}; {_STORED}: give it to the server in a variable"
    return None


def _without_key_fields(value: Any, name: str = "", hidden: str = _HIDDEN) -> Any:
    if name in _FREE_FIELDS:
        return value
    is_header = name.lower().endswith("headers")
    if isinstance(value, dict):
        return {
            key: _without_key_fields(item, name if is_header else str(key), hidden)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_without_key_fields(item, name, hidden) for item in value]
    if is_header:
        return hidden if value and value is not True else value
    if not (isinstance(value, str) and value and _KEY_FIELD.search(name)):
        return value
    return value if _HARMLESS_FIELD.search(name) or _SPECIAL_TOKEN.fullmatch(value) else hidden


def _without_key_parameter(found: re.Match[str]) -> str:
    return f"{found[1]}={_HIDDEN}" if CREDENTIAL_NAME.search(found[1]) else found[0]


def _without_key_option(before: object, word: object) -> object:
    if not isinstance(word, str):
        return word
    if _KEY_OPTION.fullmatch(f"{before} {word}"):
        return _HIDDEN
    return _KEY_OPTION.sub(rf"\1{_HIDDEN}", word)
