"""Tells faults of the machine from those of a checkpoint or a request."""

import errno

import torch


def is_out_of_memory(error: Exception) -> bool:
    # The CPU's allocator, the CUDA runtime and cuBLAS each raise a RuntimeError with a different message.
    is_named = any(words in str(error) for words in ("allocate memory", "out of memory", "ALLOC_FAILED"))
    return is_named or isinstance(error, torch.OutOfMemoryError | MemoryError)


def is_transient(error: Exception) -> bool:
    """Whether a failure to load is the machine's fault. transformers raises OSError for bad files too."""
    if isinstance(error, OSError):
        # EINVAL is how torch reports a truncated archive.
        return error.errno not in (None, errno.EINVAL)
    return is_out_of_memory(error) or "CUDA" in str(error)
