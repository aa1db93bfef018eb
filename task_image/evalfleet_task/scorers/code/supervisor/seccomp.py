"""Limits the system calls that a process may make. A filter needs no privilege, and binds root too."""

import ctypes
import errno
import fcntl
import os
import socket
import struct
import sys
from collections.abc import Callable, Sequence

from .linux import call

# For each architecture: its column in the tables below, and the kernel's identifier for it.
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_Calls = dict[str, tuple[int, int | None]]
_REFUSED: _Calls = {
    "socket": (41, 198),
    "io_uring_setup": (425, 425),
    "ptrace": (101, 117),
    "process_vm_readv": (310, 270),
    "process_vm_writev": (311, 271),
    "pidfd_getfd": (438, 438),
    "pidfd_send_signal": (424, 424),
    "tkill": (200, 130),
    "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240),
    "setpriority": (141, 140),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "unshare": (272, 97),
    "setns": (308, 268),
    "mount": (165, 40),
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "memfd_create": (319, 279),
    "shmget": (29, 194),
    "shmat": (30, 196),
    "shmctl": (31, 195),
    "msgget": (68, 186),
    "msgsnd": (69, 189),
    "msgrcv": (70, 188),
    "msgctl": (71, 187),
    "semget": (64, 190),
    "semctl": (66, 191),
    "mq_open": (240, 180),
    "truncate": (76, 45),
}
# Landlock does not cover these. They succeed and do nothing, so that copying a file still works.
_IGNORED: _Calls = {
    "chmod": (90, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "chown": (92, None),
    "fchown": (93, 55),
    "lchown": (94, None),
    "fchownat": (260, 54),
    "utime": (132, None),
    "utimes": (235, None),
    "futimesat": (261, None),
    "utimensat": (280, 88),
    "setxattr": (188, 5),
    "lsetxattr": (189, 6),
    "fsetxattr": (190, 7),
    "removexattr": (197, 14),
    "lremovexattr": (198, 15),
    "fremovexattr": (199, 16),
}
_OTHERS: _Calls = {
    "seccomp": (317, 277),
    "socketpair": (53, 199),
    "prlimit64": (302, 261),
    "kill": (62, 129),
    "tgkill": (234, 131),
    "fork": (57, None),
    "vfork": (58, None),
    "clone": (56, 220),
    "clone3": (435, 435),
}
# Higher numbers are newer than these tables, or belong to another ABI. Libraries manage without them.
_FIRST_UNKNOWN = 453

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_ALLOW, _ASK, _ERROR = 0x7FFF0000, 0x7FC00000, 0x00050000
_REFUSE, _ABSENT = _ERROR | errno.EPERM, _ERROR | errno.ENOSYS
_SET_FILTER, _NEW_LISTENER, _CONTINUE = 1, 8, 1
_RECEIVE, _SEND, _REQUEST_SIZE = 0xC0502100, 0xC0182101, 80
_THREAD, _CLOSE_ON_EXEC, _NON_BLOCKING = 0x10000, 0x80000, 0x800

_Instruction = tuple[int, int, int, int]


def restrict(*, may_signal: bool, with_listener: bool) -> int | None:
    """Returns the listener that must approve each new process or thread. Without one, only threads start."""
    if os.uname().machine not in _MACHINES or sys.maxsize < 2**32:
        raise OSError("the system calls of this architecture are not known")
    if with_listener and _can_continue():
        try:
            return _install(_rules(may_signal, asks=True), _NEW_LISTENER)
        except OSError:
            pass  # A container's runtime may hold the one listener that a process can have.
    _install(_rules(may_signal, asks=False), 0)
    return None


def answer(listener: int, is_permitted: Callable[[], bool]) -> None:
    """Answers one request. A process that is not permitted is left waiting."""
    request = bytearray(_REQUEST_SIZE)
    try:
        fcntl.ioctl(listener, _RECEIVE, request)
        if is_permitted():
            fcntl.ioctl(listener, _SEND, request[:8] + struct.pack("qiI", 0, 0, _CONTINUE))
    except (FileNotFoundError, InterruptedError):
        pass  # The process that asked has ended, or will ask again.


def _can_continue() -> bool:
    """Whether a listener can let a call go ahead."""
    major, minor, *_ = os.uname().release.replace("-", ".").split(".")
    return (int(major), int(minor)) >= (5, 5)


def _rules(may_signal: bool, *, asks: bool) -> dict[str, list[_Instruction]]:
    rules = dict.fromkeys(_REFUSED, _always(_REFUSE)) | dict.fromkeys(_IGNORED, _always(_ERROR))
    # asyncio needs a pair of stream sockets. A datagram could be sent to any address.
    flags = (0, _CLOSE_ON_EXEC, _NON_BLOCKING, _CLOSE_ON_EXEC | _NON_BLOCKING)
    rules["socketpair"] = _only_if(1, [socket.SOCK_STREAM | flag for flag in flags])
    rules["prlimit64"] = _only_if(0, [0])
    if not may_signal:
        rules["kill"] = rules["tgkill"] = _only_if(0, [0, os.getpid()])
    if asks:
        return rules | dict.fromkeys(("fork", "vfork", "clone", "clone3"), _always(_ASK))
    return rules | {
        "fork": _always(_REFUSE),
        "vfork": _always(_REFUSE),
        "clone": [(_LOAD, 0, 0, _ARGUMENTS), (_IF_ANY_BIT, 1, 0, _THREAD), *_always(_REFUSE, _ALLOW)],
        # A filter cannot read clone3's flags. The C library falls back on clone.
        "clone3": _always(_ABSENT),
    }


def _always(*actions: int) -> list[_Instruction]:
    return [(_RETURN, 0, 0, action) for action in actions]


def _only_if(argument: int, values: Sequence[int]) -> list[_Instruction]:
    tests = [(_IF_EQUAL, len(values) - place, 0, value) for place, value in enumerate(values)]
    return [(_LOAD, 0, 0, _ARGUMENTS + 8 * argument), *tests, *_always(_REFUSE, _ALLOW)]


def _install(rules: dict[str, list[_Instruction]], flags: int) -> int:
    column, architecture = _MACHINES[os.uname().machine]
    numbers = {name: row[column] for name, row in (_REFUSED | _IGNORED | _OTHERS).items()}
    program = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, architecture), *_always(_ABSENT)]
    program += [(_LOAD, 0, 0, _NUMBER), (_IF_AT_LEAST, 0, 1, _FIRST_UNKNOWN), *_always(_ABSENT)]
    for name, rule in rules.items():
        if (number := numbers[name]) is not None:
            program += [(_IF_EQUAL, 0, len(rule), number), *rule]
    program += _always(_ALLOW)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *item) for item in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    return call("syscall", numbers["seccomp"], _SET_FILTER, flags, header)
