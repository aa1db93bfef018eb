"""The models of a manifest."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field, field_validator, model_validator

from evalfleet_api.pods import PodSettings
from evalfleet_api.schema import Line, Name, Settings, rules

Mode = Literal["Auto", "Always", "Never"]


class Generation(Settings):
    """How text is generated. A dataset's settings are laid over the model's, field by field."""

    max_tokens: int | None = Field(
        None,
        ge=1,
        le=10_000_000,
        description="The most tokens in one answer. Default: 512, or half the model's window if less.",
    )
    temperature: float | None = Field(None, ge=0, le=100, description="0, the default, is greedy.")
    top_p: float | None = Field(
        None, gt=0, le=1, description="Sample from the likeliest tokens that hold this much probability."
    )
    top_k: int | None = Field(None, ge=1, description="Sample from this many of the likeliest tokens.")
    stop: list[Annotated[str, Field(min_length=1, max_length=256)]] | None = Field(
        None, max_length=32, description="The answer is cut before the first of these strings."
    )
    reasoning: Mode | None = Field(
        None,
        description="Auto (default) finds thinking by its field or tags. Always: the output starts inside "
        "it, with no opening tag. Never: tags are text, and an endpoint is sent the stop strings.",
    )


class HuggingFace(Settings):
    """A causal language model that tasks load with transformers."""

    path: Line = Field(description="A folder, or an id on the Hugging Face Hub.")
    revision: Line = Field("main", description="A branch, tag or commit on the Hub. Planning pins it.")
    dtype: Literal["auto", "float32", "float16", "bfloat16"] = Field(
        "auto", description="auto is float32 for a model with no `gpus`, and the checkpoint's own otherwise."
    )
    chat_template: Mode = Field(
        "Auto", description="Whether to apply the tokenizer's chat template. Auto: if it has one."
    )
    add_bos: Mode = Field(
        "Auto",
        alias="addBOS",
        description="Whether a prompt that lacks a BOS token gets one. Auto: if the tokenizer asks for it.",
    )
    batch_size: int | None = Field(
        None,
        ge=1,
        le=65536,
        description="The most sequences in one batch. Default: as many as fit. No part of an answer's key.",
    )


class OpenAI(Settings):
    """A model behind an OpenAI-compatible endpoint."""

    base_url: Line = Field(alias="baseURL", description="The address before /chat/completions.")
    model: Line = Field(description="The name that the endpoint knows the model by.")
    revision: Line | None = Field(
        None,
        description="Your label for the weights behind the name. Change it when they change. "
        "Without one, answers are reused only inside their experiment.",
    )
    api: Literal["Chat"] = Field("Chat", description="Which of the endpoint's APIs to call.")
    api_key_env: str | None = Field(
        None,
        pattern=r"^[A-Za-z_][A-Za-z0-9_]*$",
        max_length=128,
        description="The name of the environment variable that holds the key, never the key itself.",
    )
    concurrency: int = Field(16, ge=1, le=4096, description="The most requests in flight, for the whole run.")
    timeout_seconds: float = Field(600, gt=0, le=86400, description="How long one request may take.")
    retries: int = Field(5, ge=0, le=100, description="How often a failed request is sent again.")

    @field_validator("base_url")
    @classmethod
    def _is_an_address_without_secrets(cls, value: str) -> str:
        url = urlsplit(value)
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
            raise ValueError("write an address such as http://localhost:8000/v1")
        if url.username or url.password or re.search(r"(key|token|secret)=", url.query, re.IGNORECASE):
            raise ValueError("the manifest is stored with the results, so keep keys out of it: use apiKeyEnv")
        return value

    @field_validator("api_key_env")
    @classmethod
    def _is_not_a_key(cls, value: str | None) -> str | None:
        if value and any(
            len(word) >= 20 and not (word.isalpha() or word.isupper()) for word in value.split("_")
        ):
            raise ValueError("this looks like the key itself; give the name of the variable that holds it")
        return value


class Model(Settings):
    """A model to evaluate."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            ("has(self.huggingFace) != has(self.openAI)", "set exactly one of huggingFace and openAI")
        )
    )

    name: Name = Field(description="The model's name in tables and paths. No part of an answer's key.")
    hugging_face: HuggingFace | None = None
    open_ai: OpenAI | None = Field(None, alias="openAI")
    gpus: int = Field(0, ge=0, le=64, description="GPUs for each of the model's inference tasks.")
    generation: Generation | None = None
    pod: PodSettings | None = Field(
        None, description="Laid over the runner's pod settings, for this model's inference tasks."
    )

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        if (self.hugging_face is None) == (self.open_ai is None):
            raise ValueError("set exactly one of huggingFace and openAI")
        return self
