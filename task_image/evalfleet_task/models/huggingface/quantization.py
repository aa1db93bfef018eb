"""Checks that transformers can run a quantized checkpoint correctly, without a kernel from the Hub."""

import copy
import os
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NoReturn

from transformers import PreTrainedConfig

from evalfleet_api.errors import InvalidInputError, PermanentError
from evalfleet_api.text import one_line, quote
from evalfleet_task.models.huggingface import weights

_SERVE = "serve it with openAI.launch, or name a checkpoint that is not quantized"
# transformers runs these with a kernel from the Hub, unless it dequantizes them on loading.
_DEQUANTIZED = ("fp8", "mxfp8", "mxfp4", "metal")
_ONLY_BY_KERNEL = ("eetq",)
# For these, transformers checks for a GPU, which Plan lacks, before it checks for the package.
_PACKAGES = {"fbgemm_fp8": "fbgemm_gpu", "fp_quant": "fp_quant", "higgs": "flute", "spqr": "spqr_quant"}


def require_known(config: PreTrainedConfig, folder: Path, names: Sequence[str]) -> None:
    """transformers would ignore an unknown method, and use the quantized codes as weights."""
    settings = _settings(config)
    if settings is None:
        if name := weights.first_quantized(folder, names):
            raise InvalidInputError(
                f"its weights are quantized (it has {name}), and its config.json does not say how; {_SERVE}"
            )
    elif not _is_known(settings):
        method = quote(str(settings["quant_method"])) if "quant_method" in settings else "none is named"
        raise InvalidInputError(
            f"it is quantized by a method that transformers does not know ({method}), "
            f"and would compute with the wrong weights; {_SERVE}"
        )
    elif (method := str(settings.get("quant_method"))) in _ONLY_BY_KERNEL:
        raise InvalidInputError(f"{method} needs a kernel from the Hub, which is never run; {_SERVE}")


def require_packages(config: PreTrainedConfig) -> None:
    """Checks the packages of this process, which may have no GPU."""
    settings = _settings(config)
    if settings is None or not _is_known(settings):
        return
    from transformers.quantizers.auto import AutoHfQuantizer

    method = settings.get("quant_method", "bitsandbytes")
    try:
        if package := _PACKAGES.get(method):
            if find_spec(package) is None:
                raise ImportError(package)
            return
        quantizer = AutoHfQuantizer.from_config(_for_loading(settings), pre_quantized=True)
        quantizer.validate_environment(device_map=None, weights_only=True)
    except ImportError as error:
        raise InvalidInputError(
            f"it is quantized with {method}, whose package the tasks lack ({one_line(str(error), 300)}); "
            "install that with them, on a cluster in an image that runner.pod.image names, "
            "or serve it with openAI.launch"
        ) from error
    except (ValueError, TypeError) as error:
        raise InvalidInputError(
            f"transformers cannot load its {method} quantization ({one_line(str(error), 300)}); {_SERVE}"
        ) from error
    except RuntimeError:
        # The quantizer needs a GPU, which the Infer task may have.
        return


def for_loading(config: PreTrainedConfig, files: Sequence[Path]) -> PreTrainedConfig:
    """A copy of the config, which transformers may modify."""
    config = copy.deepcopy(config)
    if (settings := _settings(config)) is not None and settings.get("quant_method") in _DEQUANTIZED:
        _require_whole_blocks(settings.get("weight_block_size"), files)
        config.quantization_config = _for_loading(settings)
    return config


def forbid_kernels() -> None:
    """Kernels from the Hub are code that nobody consented to, at a commit that nothing pins."""
    from transformers.integrations import hub_kernels

    def refuse(name: str, **_: object) -> NoReturn:
        raise PermanentError(f"it needs the kernel {name} from the Hub, which is never run; {_SERVE}")

    # The variable makes transformers use plain torch where it can, but some of its models ignore it.
    os.environ["USE_HUB_KERNELS"] = "NO"
    vars(hub_kernels)["get_kernel_hub"] = refuse


def _settings(config: PreTrainedConfig) -> dict[str, Any] | None:
    found = (
        getattr(part, "quantization_config", None) for part in (config, config.get_text_config(decoder=True))
    )
    settings = next(filter(None, found), None)
    return settings if settings is None or isinstance(settings, dict) else {}


def _is_known(settings: dict[str, Any]) -> bool:
    # Imported lazily, since the import is slow and most models are not quantized.
    from transformers.quantizers.auto import AUTO_QUANTIZER_MAPPING

    is_bitsandbytes = settings.get("load_in_4bit") or settings.get("load_in_8bit")
    return bool(is_bitsandbytes) or str(settings.get("quant_method")) in AUTO_QUANTIZER_MAPPING


def _for_loading(settings: dict[str, Any]) -> dict[str, Any]:
    return copy.deepcopy(settings) | (
        {"dequantize": True} if settings.get("quant_method") in _DEQUANTIZED else {}
    )


def _require_whole_blocks(block: Sequence[int] | None, files: Sequence[Path]) -> None:
    """transformers spreads the scales evenly over a matrix, which is wrong if its last block is short."""
    saved = weights.tensors(files) if block else {}
    for name, matrix in saved.items():
        if block and (scales := saved.get(f"{name}_scale_inv")):
            sides = zip(matrix.shape[-2:], scales.shape[-2:], block, strict=False)
            if any(1 < blocks == -(-length // size) and length % size for length, blocks, size in sides):
                raise PermanentError(
                    f"{name} does not fill its blocks of scales, which transformers needs; {_SERVE}"
                )
