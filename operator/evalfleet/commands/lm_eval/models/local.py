"""--model hf as a `huggingFace` model."""

import re

from evalfleet.commands.lm_eval.command_line import CommandLine
from evalfleet.commands.lm_eval.models.arguments import ModelArgs, refusal
from evalfleet.commands.lm_eval.models.base import (
    NO_PREFIX,
    Fields,
    Machine,
    Translated,
    bos_mode,
    given,
    hub_access,
    template_arguments,
    trusts,
)
from evalfleet_api.errors import InvalidInputError

_DTYPES = {"half": "float16", "float": "float32"}
_SERVE_IT = "serve the model, and use --model vllm or local-completions"


def translate(model: Translated, args: ModelArgs, line: CommandLine, machine: Machine) -> None:
    path = args.require("pretrained", what="a folder or an id on the Hub")
    dtype = (args.take("dtype", str) or "auto").removeprefix("torch.")
    if (dtype := _DTYPES.get(dtype, dtype)) not in ("auto", "float32", "float16", "bfloat16"):
        raise refusal("dtype", "use auto, float32, float16 or bfloat16")
    adapter, revision = args.take("peft", str), args.take("revision", str)

    def checkpoint(name: str) -> Fields:
        # The harness loads the model and the adapter at one revision, which a folder does not have.
        return given(path=name, revision=None if machine.is_folder(name) else revision)

    settings = checkpoint(path) | given(
        adapter=checkpoint(adapter) if adapter else None,
        dtype=None if dtype == "auto" else dtype,
        addBOS=bos_mode(args),
        trustRemoteCode=trusts(args, line) or None,
    )
    is_spread = bool(args.take("parallelize", bool)) | bool(line.model_args.get("device_map"))
    args.refuse(
        "device_map", "use --device, or parallelize=True for several GPUs", unless=("auto", "balanced")
    )
    gpus = _place(model, args.take("device", str) or line.device, machine, is_spread=is_spread)
    model.label, model.tokenizer, model.window = adapter or path, path, args.take_count("max_length")
    model.fields = given(huggingFace=settings, gpus=gpus or None, generation=template_arguments(model, args))
    if dtype == "auto" and not gpus:
        model.notes.append(
            "on a CPU the model runs in float32, and in the harness in its own type; set dtype to choose"
        )
    hub_access(model, args)
    args.ignore("batch_size", "logits_cache", "attn_implementation", "low_cpu_mem_usage", "use_safetensors")
    args.ignore("max_memory_per_gpu", "max_cpu_memory", "offload_folder", "local_files_only")
    args.refuse("tokenizer", "the model's own is used; save this one in the model's folder", unless=(path,))
    args.refuse("backend", "only causal models are run here", unless=("default", "causal"))
    args.refuse("subfolder", "download that folder, and name it in pretrained", unless=("",))
    args.refuse("truncation", "prompts are cut only on the left; remove it", unless=(False,))
    args.refuse("use_fast_tokenizer", "the fast tokenizer is used; remove it", unless=(True,))
    args.refuse("softmax_dtype", "the softmax is in float32; remove it", unless=("float32", "torch.float32"))
    args.refuse("mixed_precision_dtype", "there is no autocast; use dtype")
    args.refuse("prefix_token_id", NO_PREFIX)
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
