"""Linux system calls that Python has no function for. Each raises OSError on failure."""

import ctypes
import os
import struct
import sys

IS_LINUX = sys.platform == "linux"

_SET_PARENT_DEATH_SIGNAL, _SET_DUMPABLE, _SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVILEGES = 1, 4, 36, 38
_CAPABILITIES_VERSION = 0x20080522
NEW_USERS, NEW_NETWORK = 0x10000000, 0x40000000

_libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: int | bytes | None) -> int:
    if not IS_LINUX:
        raise OSError(f"{function} needs Linux")
    # A plain int would fill only half of a register.
    whole = (ctypes.c_long(item) if isinstance(item, int) else item for item in arguments)
    result: int = getattr(_libc, function)(*whole)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


def die_with_parent() -> None:
    call("prctl", _SET_PARENT_DEATH_SIGNAL, 9, 0, 0, 0)


def adopt_orphans() -> None:
    call("prctl", _SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def hide_this_process() -> None:
    """Stops the user's other processes from reading this process's environment or memory."""
    call("prctl", _SET_DUMPABLE, 0, 0, 0, 0)


def drop_privileges() -> None:
    """This is permanent: root does not regain privileges by starting another program."""
    call("prctl", _SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    call("capset", struct.pack("Ii", _CAPABILITIES_VERSION, 0), bytes(24))
