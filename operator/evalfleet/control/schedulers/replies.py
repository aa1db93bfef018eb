"""Parses the output of the vendors' commands, ignoring banners. Truncated output counts as unreadable."""

import json
import re
from itertools import islice
from typing import Any

from evalfleet.control.schedulers.base import SubmitError, UnknownError
from evalfleet.control.schedulers.commands import Reply

# An id is passed on command lines, so it must not look like an option.
ID = r"[A-Za-z0-9][A-Za-z0-9_-]{0,127}"

_MAX_JSON_STARTS = 64
_BORDER = re.compile(r"\+[-+=]+\+")
_COMPLAINT = re.compile(r"^(?:[0-9: -]*\[(?:ERROR|FATAL)\]|\[FAILED\] code|Error\b|.*任务失败).*", re.M)
# After these errors, the request may have arrived although the response was lost.
_IN_DOUBT = re.compile(
    r"time[d ]*out|deadline exceeded|\bEOF\b|reset by peer|broken pipe|internal ?(?:server ?)?error"
    r"|code:? 50[024]|gateway|already ?exists|traceback|panic",
    re.I,
)
_PASSES = re.compile(r"throttl|limit ?exceeded|too many|try again|temporar|service ?unavailable", re.I)
_LASTS = re.compile(
    r"invalid|unknown flag|unrecognized|denied|forbidden|unauthorized|permission|not ?found|not exist", re.I
)
_REFUSES = re.compile(r"error|fail|refused|exceed|失败", re.I)
_MISSING = re.compile(r"not ?found|not ?exist|no such (?:job|task)|不存在", re.I)


def unreadable(reply: Reply) -> UnknownError:
    return UnknownError(reply.words if failed(reply) else f"an unreadable reply from {reply.words}")


def failed(reply: Reply) -> bool:
    """These commands may print an error and still exit with 0."""
    return bool(reply.code or _COMPLAINT.search(f"{reply.out}\n{reply.err}"))


def says_missing(reply: Reply) -> bool:
    """Whether the reply says that something was not found. That need not be the job."""
    return failed(reply) and bool(_MISSING.search(_complaints(reply)))


def refusal(reply: Reply, name: str) -> SubmitError | UnknownError:
    """The error for a submission that gave no id. Only a clear refusal proves that there is no job."""
    said = _complaints(reply).replace(name, "")
    if failed(reply) and reply.code >= 0 and not _IN_DOUBT.search(said):
        lasting = False if _PASSES.search(said) else True if _LASTS.search(said) else None
        if lasting is not None or _REFUSES.search(said):
            return SubmitError(reply.words, lasting=lasting)
    return UnknownError(f"the job's id could not be read from {reply.words}")


def read_json(reply: Reply) -> Any:
    """The first JSON object or array that shares no line with other text."""
    if reply.code:
        raise unreadable(reply)
    # Indented brackets are skipped, since they could be the inside of a truncated document.
    for start in islice(re.finditer(r"^[\[{]", reply.out, re.M), _MAX_JSON_STARTS):
        try:
            value, end = json.JSONDecoder().raw_decode(reply.out, start.start())
        except (ValueError, RecursionError):
            continue
        if not reply.out[end:].partition("\n")[0].strip():
            return value
    raise unreadable(reply)


def read_table(reply: Reply, *columns: str) -> list[tuple[str, ...]]:
    """Reads the named columns of a table that is drawn with +, - and |."""
    drawn = [line for line in map(str.strip, reply.out.split("\n")) if line.startswith(("|", "+"))]
    borders = [line for line in drawn if _BORDER.fullmatch(line)]
    # A truncated last border is shorter than the borders above it.
    if not drawn or not _BORDER.fullmatch(drawn[-1]) or len(drawn[-1]) not in map(len, borders[:-1]):
        raise unreadable(reply)
    rows = [[cell.strip() for cell in line.split("|")] for line in drawn if not _BORDER.fullmatch(line)]
    wanted = [column.casefold() for column in columns]
    for number, row in enumerate(rows):
        heading = [cell.replace(" ", "").casefold() for cell in row]
        body = rows[number + 1 :]
        if set(wanted) <= set(heading) and all(len(cells) == len(heading) for cells in body):
            return [tuple(cells[heading.index(column)] for column in wanted) for cells in body]
    raise unreadable(reply)


def _complaints(reply: Reply) -> str:
    # Stdout may echo the user's own text, so lines that are not errors are used only as a last resort.
    return "\n".join([reply.err, *_COMPLAINT.findall(reply.out)]).strip() or reply.out
