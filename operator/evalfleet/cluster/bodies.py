"""From the API server's JSON to our resources. It imports no client, so the plugin can use it."""

import logging
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from evalfleet_api.errors import InvalidInputError
from evalfleet_api.evalrun import EvalRun, EvalRunSpec, EvalRunStatus
from evalfleet_api.evaltask import EvalTask
from evalfleet_api.meta import Metadata
from evalfleet_api.validation import parse

log = logging.getLogger(__name__)


def read_run(body: Mapping[str, Any]) -> EvalRun:
    """Any stored run can be read: one whose spec is invalid carries the problem instead."""
    metadata = _read_metadata(body)
    try:
        status = EvalRunStatus.model_validate(body.get("status") or {})
    except ValidationError:
        status = EvalRunStatus()
    try:
        return EvalRun(metadata=metadata, spec=parse(EvalRunSpec, body.get("spec"), at="spec"), status=status)
    except InvalidInputError as error:
        return EvalRun(metadata=metadata, spec=None, problem=str(error), status=status)


def read_task(body: Mapping[str, Any]) -> EvalTask | None:
    try:
        return EvalTask(metadata=_read_metadata(body), spec=body["spec"], status=body.get("status") or {})
    except (ValidationError, KeyError) as error:
        log.warning("EvalTask %(namespace)s/%(name)s is malformed, and is ignored", body["metadata"])
        log.debug("%s", error)
        return None


def _read_metadata(body: Mapping[str, Any]) -> Metadata:
    # kubectl keeps a second copy of the spec in an annotation.
    annotations = body["metadata"].get("annotations") or {}
    ours = {name: value for name, value in annotations.items() if not name.startswith("kubectl.")}
    return Metadata.model_validate({**body["metadata"], "annotations": ours})
