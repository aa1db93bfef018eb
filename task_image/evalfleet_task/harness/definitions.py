"""What evalfleet can honour of a task's definition. Anything else is refused by name."""

from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from functools import partial
from typing import Any, NamedTuple

from evalfleet_api.errors import InvalidInputError
from evalfleet_api.text import listing

OUTPUT_TYPES = ("generate_until", "multiple_choice", "loglikelihood", "loglikelihood_rolling")
_DEFAULT_MAX_TOKENS = 256
# In the harness's order of priority.
_MAX_TOKENS = ("max_gen_toks", "max_new_tokens", "max_tokens", "max_completion_tokens")
SAMPLING = ("top_p", "top_k", "min_p", "repetition_penalty")
_HONOURED = ("until", "do_sample", "temperature", *_MAX_TOKENS, *SAMPLING)
# Settings that change an answer, each with the value at which it does not.
NEUTRAL: Mapping[str, object] = {
    **dict.fromkeys(("num_beams", "num_beam_groups", "num_return_sequences", "n", "best_of", "typical_p"), 1),
    **dict.fromkeys(("no_repeat_ngram_size", "min_length", "min_new_tokens", "min_tokens"), 0),
    **dict.fromkeys(("presence_penalty", "frequency_penalty", "penalty_alpha"), 0),
    **dict.fromkeys(("epsilon_cutoff", "eta_cutoff"), 0),
    **dict.fromkeys(("suppress_tokens", "begin_suppress_tokens", "bad_words_ids", "sequence_bias"), None),
    **dict.fromkeys(("forced_bos_token_id", "forced_eos_token_id", "stop_strings"), None),
    "encoder_repetition_penalty": 1,
}
# These say where the rows come from, and the rows themselves are in the version.
_NOT_IN_DEFINITION = ("dataset_path", "dataset_kwargs", "metadata", "task_alias", "tag")
_SECRETS = ("token", "use_auth_token", "storage_options")


class Decoding(NamedTuple):
    max_tokens: int
    stop: tuple[str, ...]
    temperature: float
    top_p: float | None
    top_k: int | None
    min_p: float | None
    repetition_penalty: float | None


def decoding_of(kwargs: Mapping[str, Any]) -> Decoding:
    """Reads generation_kwargs as the harness does. Raises InvalidInputError."""
    for name, value in kwargs.items():
        if name not in _HONOURED and value not in (None, [], NEUTRAL.get(name)):
            what = "beam search" if "beam" in name else "such setting"
            remedy = f"set it to {NEUTRAL[name]}" if NEUTRAL.get(name) is not None else "set it to null"
            raise InvalidInputError(
                f"it generates with {name}={value!r:.60}, and evalfleet has no {what}; "
                f"to do without, {remedy} in lmEval.genKwargs. It honours {listing(_HONOURED)}"
            )
    until = kwargs.get("until") or []
    try:
        most = int(
            next((kwargs[name] for name in _MAX_TOKENS if kwargs.get(name) is not None), _DEFAULT_MAX_TOKENS)
        )
        temperature = 0.0 if kwargs.get("do_sample") is False else float(kwargs.get("temperature") or 0)
        top_p, top_k, min_p, penalty = (float(kwargs.get(name) or 0) for name in SAMPLING)
    except (TypeError, ValueError) as error:
        raise InvalidInputError(f"one of its generation_kwargs is no number ({error}); correct it") from None
    stop = until if isinstance(until, list) else [until]
    if not all(isinstance(item, str) for item in stop):
        raise InvalidInputError(f"its `until` is {until!r:.80}; give a text, or a list of texts")
    if most < 1 or not (0 <= temperature <= 100 and 0 <= top_p <= 1 and 0 <= min_p <= 1 and penalty >= 0):
        raise InvalidInputError(
            f"its generation_kwargs are out of range: {dict(kwargs)!r:.200}; correct them"
        )
    return Decoding(
        most,
        tuple(filter(None, stop)),
        temperature,
        top_p or None,
        int(top_k) if top_k > 0 else None,
        min_p or None,
        None if penalty in (0, 1) else penalty,
    )


def require_honoured(settings: Mapping[str, Any], gen_kwargs: Mapping[str, Any]) -> None:
    """`settings` are a task file's. Raises InvalidInputError."""
    for field, what in (("doc_to_image", "images"), ("doc_to_audio", "audio")):
        if settings.get(field):
            raise InvalidInputError(f"its prompts have {what} ({field}), which lmEval datasets do not take")
    kind = settings.get("output_type") or "generate_until"
    if kind not in OUTPUT_TYPES:
        raise InvalidInputError(f"its output_type is {kind!r:.80}; use {listing(OUTPUT_TYPES)}")
    if kind == "generate_until":
        decoding_of({**(settings.get("generation_kwargs") or {}), **gen_kwargs})
    if any(item.get("metric") == "bypass" for item in settings.get("metric_list") or ()):
        raise InvalidInputError("its metric is bypass, which grades nothing; give it a metric")


def definition_of(settings: Mapping[str, Any]) -> object:
    """The settings as plain values. A function stands as its name, since its file is hashed apart."""
    return _plain({name: value for name, value in settings.items() if name not in _NOT_IN_DEFINITION})


def shown(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A dumped config as plain values, without credentials."""
    options = {
        name: value for name, value in (settings.get("dataset_kwargs") or {}).items() if name not in _SECRETS
    }
    plain: dict[str, Any] = _plain({**settings, "dataset_kwargs": options or None})
    return {name: value for name, value in plain.items() if value is not None}


def functions_in(value: object) -> Iterator[Any]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from functions_in(item)
    elif callable(value):
        yield value


def _plain(value: Any) -> Any:
    if isinstance(value, str | int | bool | None):
        return value
    if is_dataclass(value) and not isinstance(value, type):
        return _plain(vars(value))
    if isinstance(value, Mapping):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, partial):
        return _plain([value.func, value.args, value.keywords])
    if isinstance(value, float):
        return value if abs(value) < float("inf") else str(value)
    if callable(value):
        return getattr(value, "__qualname__", type(value).__qualname__)
    # The text of most objects holds an address, which would change the version.
    return str(value) if type(value).__module__ == "datetime" else type(value).__qualname__
