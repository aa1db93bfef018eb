"""Reading what the vendors' commands print, among banners and notices. Half a reply is no reply."""

import json
import re
from itertools import islice
from typing import Any

from evalfleet.control.schedulers.base import SubmitError, UnknownError
from evalfleet.control.schedulers.tools import Reply

# An id goes back onto command lines, where it must not pass for an option.
ID = r"[A-Za-z0-9][A-Za-z0-9_-]{0,127}"

_MAX_JSON_STARTS = 64
_BORDER = re.compile(r"\+[-+=]+\+")
_COMPLAINT = re.compile(r"^(?:[0-9: -]*\[(?:ERROR|FATAL)\]|\[FAILED\] code|Error\b|.*任务失败).*", re.M)
# The request may have arrived, and only its answer been lost.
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
    """These commands may complain, and exit with 0."""
    return bool(reply.code or _COMPLAINT.search(f"{reply.out}\n{reply.err}"))


def says_missing(reply: Reply) -> bool:
    """That something was not found, which need not be the job."""
    return failed(reply) and bool(_MISSING.search(_complaints(reply)))


def refusal(reply: Reply, name: str) -> SubmitError | UnknownError:
    """For a submission that gave no id. Only a plain no shows that there is no job."""
    said = _complaints(reply).replace(name, "")
    if failed(reply) and reply.code >= 0 and not _IN_DOUBT.search(said):
        lasting = False if _PASSES.search(said) else True if _LASTS.search(said) else None
        if lasting is not None or _REFUSES.search(said):
            return SubmitError(reply.words, lasting=lasting)
    return UnknownError(f"the job's id could not be read from {reply.words}")


def read_json(reply: Reply) -> Any:
    """The first object or array that has its lines to itself."""
    if reply.code:
        raise unreadable(reply)
    # Not at an indented bracket: that is a part of a document that was cut short.
    for start in islice(re.finditer(r"^[\[{]", reply.out, re.M), _MAX_JSON_STARTS):
        try:
            value, end = json.JSONDecoder().raw_decode(reply.out, start.start())
        except (ValueError, RecursionError):
            continue
        if not reply.out[end:].partition("\n")[0].strip():
            return value
    raise unreadable(reply)


def read_table(reply: Reply, *columns: str) -> list[tuple[str, ...]]:
    """Those columns of a table that is drawn with +, - and |."""
    drawn = [line for line in map(str.strip, reply.out.split("\n")) if line.startswith(("|", "+"))]
    borders = [line for line in drawn if _BORDER.fullmatch(line)]
    # Part of a border looks like a whole one, but not like those above it.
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
    # An echo of the request holds the user's own words, so the rest of stdout is a last resort.
    return "\n".join([reply.err, *_COMPLAINT.findall(reply.out)]).strip() or reply.out
