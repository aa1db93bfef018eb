"""What a command line of the harness asks for: its flags, laid over the file that --config names."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from evalfleet.commands.lm_eval.values import read_pairs
from evalfleet.control.manifest import read_small_file
from evalfleet_api.datasets import MAX_SHOTS
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.schema import JsonObject
from evalfleet_api.validation import parse

# For Python, NumPy, torch and the few-shot examples.
DEFAULT_SEEDS = (0, 1234, 1234, 1234)

_UPLOAD = "evalfleet uploads nothing; remove it, and upload the files that --output_path gets"
REFUSED = {
    "samples": "rows cannot be chosen by number; use --limit",
    "predict_only": "every row is graded; use --log_samples, or `mode: Infer` with --print-manifest",
    "check_integrity": "the harness's own tests are not run; remove it",
    **dict.fromkeys(("wandb_args", "wandb_config_args", "trackio_args", "hf_hub_log_args"), _UPLOAD),
}
_PAIRS = ("model_args", "gen_kwargs", "metadata")


class CommandLine(BaseModel):
    """The fields have the names of the harness's flags, which are also the keys of its --config file."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, protected_namespaces=())

    model: str = "hf"
    model_args: JsonObject = {}
    tasks: list[str] = []
    num_fewshot: int | None = Field(None, ge=0, le=MAX_SHOTS)
    limit: float | None = Field(None, gt=0)
    gen_kwargs: JsonObject = {}
    apply_chat_template: bool | str = False
    fewshot_as_multiturn: bool | None = None
    system_instruction: str | None = None
    include_path: str | None = None
    metadata: JsonObject = {}
    seed: list[Annotated[int, Field(ge=0, lt=2**32)] | None] = list(DEFAULT_SEEDS)
    device: str | None = None
    trust_remote_code: bool = False
    confirm_run_unsafe_code: bool = False
    output_path: str | None = None
    log_samples: bool = False
    show_config: bool = False
    # These cannot change a result.
    batch_size: int | str = 1
    max_batch_size: int | None = None
    use_cache: str | None = None
    cache_requests: Any = None
    verbosity: str | None = None
    write_out: bool = False

    @property
    def seeds(self) -> list[int]:
        """A generator that the harness would leave unseeded may start anywhere, so it gets the default."""
        return [usual if own is None else own for own, usual in zip(self.seed, DEFAULT_SEEDS, strict=True)]

    @field_validator("tasks", mode="before")
    @classmethod
    def _split_at_commas(cls, value: Any) -> Any:
        words = [value] if isinstance(value, str) else value
        if not (isinstance(words, list) and all(isinstance(word, str) for word in words)):
            raise ValueError("give names or files; put a task that is written out here in a file of its own")
        return list(dict.fromkeys(filter(None, (name.strip() for word in words for name in word.split(",")))))

    @field_validator("seed", mode="before")
    @classmethod
    def _has_four(cls, value: Any) -> Any:
        words = [str(word).strip() for word in (value if isinstance(value, list) else str(value).split(","))]
        if len(words) not in (1, 3, 4):
            raise ValueError("give one seed, or four with commas: for Python, NumPy, torch and the examples")
        seeds = [None if word.lower() == "none" else word for word in words]
        return seeds * 4 if len(seeds) == 1 else [*seeds, *DEFAULT_SEEDS[len(seeds) :]]

    @field_validator("apply_chat_template")
    @classmethod
    def _names_no_template(cls, value: bool | str) -> bool:
        if isinstance(value, str) and value.lower() not in ("true", "default"):
            raise ValueError("a template cannot be chosen by name; give the flag alone, or remove it")
        return bool(value)

    @model_validator(mode="after")
    def _flags_agree(self) -> Self:
        if not self.tasks:
            raise ValueError("tasks: name at least one; `evalfleet benchmarks WORD` searches them")
        if self.log_samples and not self.output_path:
            raise ValueError("log_samples: it writes files, so add --output_path")
        if self.fewshot_as_multiturn and not self.apply_chat_template:
            raise ValueError("fewshot_as_multiturn: turns need a conversation, so add --apply_chat_template")
        if "://" in (self.output_path or ""):
            raise ValueError("output_path: name a folder or a .json file on this machine")
        return self


def read_command_line(flags: Mapping[str, Any], config: Path | None) -> CommandLine:
    """`flags` are argparse's values, with None for a flag that was not given."""
    known = CommandLine.model_fields.keys() | REFUSED.keys()
    given = {name: value for name, value in flags.items() if name in known and value is not None}
    fields = (_read_config(config) if config else {}) | given

    def label(name: str) -> str:
        return f"--{name}" if name in given or name not in fields else f"{config}: {name}"

    if refused := [f"{label(name)}: {why}" for name, why in REFUSED.items() if fields.get(name)]:
        raise InvalidInputError("\n".join(refused))
    for name in _PAIRS:
        words = [fields[name]] if isinstance(fields.get(name), str) else given.get(name)
        if words is not None:
            fields[name] = read_pairs(words, label(name))
    try:
        return parse(CommandLine, {name: value for name, value in fields.items() if name not in REFUSED})
    except InvalidInputError as error:
        problems = (line.partition(": ") for line in str(error).split("\n"))
        raise InvalidInputError("\n".join(f"{label(name)}: {why}" for name, _, why in problems)) from None


def _read_config(path: Path) -> dict[str, Any]:
    try:
        fields = yaml.safe_load(read_small_file(path))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        # YAML's own message quotes the line, which may hold a key.
        mark = getattr(error, "problem_mark", None)
        raise InvalidInputError(
            f"{path}: {f'line {mark.line + 1}' if mark else 'it'} is no valid YAML"
        ) from None
    if not isinstance(fields, dict):
        raise InvalidInputError(f"{path}: expected the flags' names with their values, as name: value")
    return {str(name): value for name, value in fields.items() if value is not None}
