"""What the model types share: their input, their output, and the arguments that several take."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from evalfleet.commands.lm_eval.command_line import CommandLine
from evalfleet.commands.lm_eval.models.arguments import ModelArgs, refusal

NO_PREFIX = "an empty context is always the tokenizer's BOS or EOS token; remove it"

Fields = dict[str, Any]


@dataclass(frozen=True)
class Machine:
    """What the translation needs to know of the place where it runs."""

    gpus: Sequence[str]
    has_api_key: bool
    # A manifest for a cluster gets the GPUs that the flags ask for, whatever this machine has.
    is_elsewhere: bool = False
    is_folder: Callable[[str], bool] = lambda _: False


@dataclass
class Translated:
    # The model's name in the harness's files.
    label: str = ""
    # The manifest's model, without its name.
    fields: Fields = field(default_factory=dict)
    gen_kwargs: Fields = field(default_factory=dict)
    shown_args: Fields = field(default_factory=dict)
    window: int | None = None
    seed: int | None = None
    eos_string: str | None = None
    think_end_token: str | None = None
    # The tokenizer with which tasks such as RULER measure the rows that they make.
    tokenizer: str | None = None
    # This machine's GPUs that the run may use.
    gpus: Sequence[str] = ()
    # What a launched server loads: folders or Hub ids.
    weights: list[str] = field(default_factory=list)
    # Variables for the tasks. Keys travel here, so that no manifest holds them.
    environment: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def trusts(args: ModelArgs, line: CommandLine) -> bool:
    return bool(args.take("trust_remote_code", bool)) or line.trust_remote_code


def read_think_end(model: Translated, args: ModelArgs) -> None:
    if str(args.shown.get("think_end_token")).isdecimal():
        raise refusal("think_end_token", "give the token's text, such as </think>, and not its id")
    model.think_end_token = args.take("think_end_token", str)


def template_arguments(model: Translated, args: ModelArgs) -> Fields | None:
    read_think_end(model, args)
    thinks = args.take("enable_thinking", bool)
    if thinks and not model.think_end_token:
        raise refusal(
            "enable_thinking", "the thinking would be graded; add think_end_token, such as </think>"
        )
    arguments = (args.take("chat_template_args", dict) or {}) | given(enable_thinking=thinks)
    return {"chatTemplateKwargs": arguments} if arguments else None


def default_length(model: Translated, args: ModelArgs) -> None:
    """max_gen_toks is for a task that sets no length, so it goes under the name of lowest priority."""
    if length := args.take_count("max_gen_toks"):
        model.gen_kwargs.setdefault("max_completion_tokens", length)


def hub_access(model: Translated, args: ModelArgs) -> None:
    for key in ("token", "use_auth_token", "hf_token"):
        # True asks for the token of the machine's login, which is used anyway.
        if isinstance(args.shown.get(key), bool):
            args.ignore(key)
        elif token := args.take(key, str, is_secret=True):
            model.environment["HF_TOKEN"] = token
    if folder := args.take("cache_dir", str):
        model.environment["HF_HUB_CACHE"] = folder


def given(**values: object) -> Fields:
    return {name: value for name, value in values.items() if value is not None}


def bos_mode(args: ModelArgs) -> str | None:
    """Without add_bos_token, the tokenizer decides."""
    return {True: "Always", False: "Never", None: None}[args.take("add_bos_token", bool)]
