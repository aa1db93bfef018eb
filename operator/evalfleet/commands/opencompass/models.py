"""Converts an entry of `models`."""

import re
from typing import Any

from evalfleet.commands.opencompass.fields import NOT_HERE, UNKNOWN, Fields, given
from evalfleet.commands.opencompass.values import Symbol, Table, Variable

_BASE = ("HuggingFaceBaseModel", "HuggingFaceCausalLM", "HuggingFace")
_CHAT = ("HuggingFacewithChatTemplate",)
_OTHER_ENGINES = {
    **dict.fromkeys(("VLLM", "TurboMindModel"), "Never"),
    **dict.fromkeys(("VLLMwithChatTemplate", "TurboMindModelwithChatTemplate"), "Always"),
}
_APIS = ("OpenAI", "OpenAISDK", "OpenAISDKStreaming")
_OPENAI = "https://api.openai.com/v1"
_DTYPES = {"float": "float32", "half": "float16", "bf16": "bfloat16", "fp16": "float16"}


def convert_model(fields: Fields, keys: dict[str, str]) -> dict[str, Any] | None:
    """An API key in the file is moved to `keys`, under the environment variable that the model names."""
    if module := fields.table.module:
        fields.give_up(f"{module} {NOT_HERE}, or add its model to the manifest")
        return None
    kind, path = fields.kind(), fields.take("path")
    if kind not in (*_BASE, *_CHAT, *_OTHER_ENGINES, *_APIS) or not isinstance(path, str):
        what = "it has no path" if kind is None or path is None else f"evalfleet has nothing like {kind}"
        fields.give_up(f"{what}, so the model is left out")
        return None
    name = as_name(str(fields.take("abbr") or path.rstrip("/").rpartition("/")[2]))
    generation = fields.take_all({"max_out_len": "maxTokens", "stop_words": "stop"})
    if end := fields.take("end_str"):
        stop = generation.get("stop", [])
        generation["stop"] = [*stop, end] if isinstance(stop, list) else stop
    with fields.inner("run_cfg") as run:
        gpus = run.take("num_gpus")
        run.pass_over("num_procs", 1)
    with fields.inner("pred_postprocessor") as after:
        if (function := after.kind()) not in (None, "extract_non_reasoning_content"):
            after.give_up(f"{function} is not applied; each dataset's scorer reads the reply")
    fields.pass_over("tokenizer_path", path)
    if kind in _APIS:
        if (address := _address(fields)) is None:
            fields.give_up("its address is not known, so the model is left out")
            return None
        endpoint = {"model": path, "baseURL": address}
        settings = {"openAI": endpoint | _endpoint(fields, kind, name, generation, keys)}
    else:
        settings = {"huggingFace": {"path": path} | _checkpoint(fields, kind, generation)}
    return {"name": name, **settings, **given(gpus=gpus or None, generation=generation)}


def as_name(text: str) -> str:
    return re.sub(r"[^\w.+-]+", "-", text).lstrip("._+-")[:100] or "model"


def _checkpoint(fields: Fields, kind: str, generation: dict[str, Any]) -> dict[str, Any]:
    if kind in _OTHER_ENGINES:
        fields.note(
            "type", f"transformers runs it, in place of {kind}; openAI.launch can start another engine"
        )
    settings = {"chatTemplate": _OTHER_ENGINES.get(kind, "Always" if kind in _CHAT else "Never")}
    for template in ("meta_template", "fastchat_template"):
        if fields.raw(template):
            settings["chatTemplate"] = "Auto"
            fields.note(template, "the tokenizer's own chat template takes its place, if it has one")
    settings |= fields.take_all({"batch_size": "batchSize"})
    with fields.inner("model_kwargs") as loading, fields.inner("tokenizer_kwargs") as tokenizing:
        loading.pass_over("device_map", "auto")
        tokenizing.pass_over("padding_side", "left")
        is_trusted = [part.take("trust_remote_code") for part in (loading, tokenizing)]
        dtype = loading.kind("torch_dtype") or loading.kind("dtype")
        settings |= given(
            revision=loading.take("revision"),
            dtype=dtype and _DTYPES.get(dtype, dtype),
            trustRemoteCode=any(is_trusted) or None,
            adapter=given(path=fields.take("peft_path")),
        )
    with fields.inner("gen_config" if "gen_config" in fields else "generation_kwargs") as options:
        options.pass_over("max_new_tokens", generation.get("maxTokens"))
        samples = options.take("do_sample")
        sampling = options.take_all({"temperature": "temperature", "top_p": "topP", "top_k": "topK"})
        if sampling.get("topK") in (0, -1):
            # Both values switch top-k off.
            del sampling["topK"]
        if sampling.get("topK") == 1:
            # LMDeploy's way to ask for greedy answers.
            generation["temperature"] = 0
        elif samples or (samples is None and kind in _OTHER_ENGINES and sampling):
            generation |= {"temperature": 1.0} | sampling
        elif sampling:
            options.note(None, "without do_sample answers are greedy, so its sampling settings are left out")
    return settings


def _address(fields: Fields) -> str | None:
    """None if the address is unknown. A default would send the rows and the key to the wrong server."""
    if "openai_api_base" not in fields:
        fields.note(
            None, f"it names no openai_api_base, so {_OPENAI} is asked, whatever the environment says"
        )
        return _OPENAI
    address = fields.take("openai_api_base")
    if isinstance(address, list) and address:
        if len(address) > 1:
            fields.note("openai_api_base", "only the first address is used")
        address = address[0]
    return address.rstrip("/").removesuffix("/chat/completions") if isinstance(address, str) else None


def _endpoint(
    fields: Fields, kind: str, name: str, generation: dict[str, Any], keys: dict[str, str]
) -> dict[str, Any]:
    rate, tries = fields.take("query_per_second"), fields.take("retry")
    if (temperature := fields.take("temperature")) is not None:
        generation["temperature"] = temperature
    elif kind == "OpenAI":
        fields.note(None, "it sets no temperature, so answers are greedy, where OpenCompass samples at 0.7")
    if _only_names_roles(fields.table.values.get("meta_template")):
        fields.raw("meta_template")
    return given(
        apiKeyEnv=_key_variable(fields, name, keys),
        requestsPerMinute=max(1, round(60 * min(rate, 10**7))) if isinstance(rate, int | float) else None,
        retries=min(max(0, tries - 1), 100) if isinstance(tries, int) else None,
    ) | fields.take_all(
        {"max_workers": "concurrency", "timeout": "timeoutSeconds", "extra_body": "extraBody"}
    )


def _key_variable(fields: Fields, model: str, keys: dict[str, str]) -> str | None:
    key = fields.raw("key")
    if isinstance(key, list) and key:
        if len(key) > 1:
            fields.note("key", "only the first key is used")
        key = key[0]
    if isinstance(key, Variable):
        if key.fallback:
            fields.note("key", f"its fallback is left out, so {key.name} must be set")
        return key.name
    if key in (None, "ENV"):
        return "OPENAI_API_KEY"
    if key in ("", "EMPTY"):
        return None
    # Each model gets its own variable, so that no key goes to a server that it is not meant for.
    variable = f"EVALFLEET_KEY_{re.sub('[^A-Z0-9]+', '_', model.upper())}".rstrip("_")
    while keys.get(variable, key) != key:
        variable += "_2"
    if isinstance(key, str):
        keys[variable] = key
        fields.note("key", f"the manifest holds no key, and names the variable {variable} in its place")
    else:
        fields.note("key", f"{UNKNOWN}; set the variable {variable}")
    return variable


def _only_names_roles(value: Any) -> bool:
    """Whether this is the usual template of an API model, which only restates a chat's roles."""
    if not isinstance(value, Table) or not value.values.keys() <= {"round", "reserved_roles"}:
        return False
    lists = [part if isinstance(part, list) else [Symbol("")] for part in value.values.values()]
    return all(
        isinstance(turn, Table)
        and turn.values.keys() <= {"role", "api_role", "generate"}
        and turn.values.get("role") == turn.values.get("api_role")
        for part in lists
        for turn in part
    )
