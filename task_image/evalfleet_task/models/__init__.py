"""Models: a prompter for planning and an engine for inference, for each kind of model.

The names here are for the authors of backends.
"""

from evalfleet_store.requests import GenerationRequest, LikelihoodRequest
from evalfleet_task.models.backend import Backend, Completion, Rejected, Scored

__all__ = ["Backend", "Completion", "GenerationRequest", "LikelihoodRequest", "Rejected", "Scored"]
