"""Limits the files that a process may open. Landlock needs no privilege, so it works in a restricted pod."""

import os
import stat
import struct
from collections.abc import Iterable

from .linux import call

# These system call numbers are the same on every architecture.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_O_PATH = 0o10000000

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_OF_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
# The number of access rights in each version of Landlock.
_RIGHTS = {1: 13, 2: 14, 3: 15, 4: 15, 5: 16}
_ABSTRACT_SOCKETS_AND_SIGNALS = 3
SCOPES_SIGNALS = 6


def restrict(readable: Iterable[str], writable: Iterable[str]) -> int:
    """Returns Landlock's version. The memory and environment of outside processes are blocked too."""
    version = call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)
    every = (1 << _RIGHTS[min(version, max(_RIGHTS))]) - 1
    scopes = _ABSTRACT_SOCKETS_AND_SIGNALS if version >= SCOPES_SIGNALS else 0
    handled = struct.pack("QQQ", every, 0, scopes)
    ruleset = call("syscall", _CREATE_RULESET, handled, len(handled), 0)
    try:
        for path in readable:
            _allow(ruleset, path, _EXECUTE | _READ_FILE | _READ_FOLDER)
        for path in writable:
            _allow(ruleset, path, every)
        call("syscall", _RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)
    return version


def _allow(ruleset: int, path: str, rights: int) -> None:
    try:
        place = os.open(path, _O_PATH)
    except OSError:
        return  # Each system has only some of the usual folders.
    try:
        if not stat.S_ISDIR(os.fstat(place).st_mode):
            rights &= _OF_FILES
        call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, place), 0)
    finally:
        os.close(place)
