"""What Plan and Summarize tell the run controller, which cannot read the run's storage."""

import base64
import hashlib
import zlib
from typing import Literal, TypeVar

from pydantic import Field

from evalfleet_api.errors import PermanentError
from evalfleet_api.schema import Name, Record
from evalfleet_api.summary import Summary

# A report is stored in its EvalTask, and the API server takes 1.5 MiB for a whole resource.
MAX_PACKED_BYTES = 700_000
_MAX_UNPACKED_BYTES = 16_000_000


class Piece(Record):
    """A range of pending rows that belongs to one of a model's tasks."""

    task: int = Field(ge=0)
    start: int = Field(ge=0)
    end: int = Field(ge=1)
    tokens: int = Field(ge=0)


class Sample(Record):
    """A row as a model would get it."""

    model: Name
    dataset: Name
    prompt: str
    continuations: list[str]
    gold: str


class PairReport(Record):
    """What is left to do for one model on one dataset."""

    model: Name
    dataset: Name
    ranks_choices: bool = False
    # Its answers are graded only after a second round, in which this model is asked about them.
    judge: Name | None = None
    # The model could not be pinned. There is nothing to ask or grade, and an earlier result stays as it is.
    refused: bool = False
    rows: int = Field(ge=0)
    requests: int = Field(ge=0)
    # Of the requests that are answered, those that the station supplied.
    from_station: int = Field(0, ge=0)
    pending_rows: int = Field(ge=0)
    pending_requests: int = Field(ge=0)
    # Prompt tokens, counting a shared prefix once, plus the most that can be generated.
    pending_tokens: int = Field(ge=0)
    # How many requests are pending for which reason.
    pending_because: dict[str, int] = {}
    # For the Size partitioner with cost Tokens, whose cuts need the cost of every row.
    pieces: list[Piece] = []
    # Whether the stored result is complete and belongs to exactly these rows, answers and scorer.
    scored: bool = False


class PlanReport(Record):
    format_version: Literal[1] = 1
    experiment: Name
    pairs: list[PairReport]
    # Models that cannot run, and why. The others go on without them.
    problems: list[str] = []
    warnings: list[str] = []
    # In a dry run, one for each dataset.
    samples: list[Sample] = []


class SummaryReport(Record):
    format_version: Literal[1] = 1
    # None in mode Infer, which has no scores to write.
    file: str | None
    # A large run's is abridged to what its status needs.
    summary: Summary
    scores_left_out: int = Field(0, ge=0)


class PackedReport(Record):
    """A report, compressed for its way through a log."""

    sha256: str = Field(max_length=64, description="The checksum of the JSON.")
    data: str = Field(max_length=MAX_PACKED_BYTES, description="JSON, compressed by zlib, in base64.")


Report = TypeVar("Report", bound=Record)


def pack(report: Record) -> PackedReport:
    raw = report.model_dump_json().encode()
    data = base64.b64encode(zlib.compress(raw)).decode()
    if len(raw) > _MAX_UNPACKED_BYTES or len(data) > MAX_PACKED_BYTES:
        raise PermanentError("the run's report is too large; spread its models over several runs")
    return PackedReport(sha256=hashlib.sha256(raw).hexdigest(), data=data)


def unpack(packed: PackedReport, kind: type[Report]) -> Report:
    """Raises ValueError for a report that is damaged, oversized or of another kind."""
    try:
        raw = zlib.decompressobj().decompress(base64.b64decode(packed.data), _MAX_UNPACKED_BYTES)
    except zlib.error as error:
        raise ValueError(str(error)) from error
    if hashlib.sha256(raw).hexdigest() != packed.sha256:
        raise ValueError("its checksum does not match")
    return kind.model_validate_json(raw)
