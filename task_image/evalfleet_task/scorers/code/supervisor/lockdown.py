"""Applies every restriction that the system offers to the current process."""

# Importing pathlib would slow the start of every program.
# ruff: noqa: PTH112, PTH123

import math
import os
import resource
import sys
from contextlib import suppress

from . import landlock, linux, seccomp
from .job import MAX_FILE, MAX_OPEN_FILES, MIB, Job

_SYSTEM = (
    *(f"{top}/{name}" for top in ("", "/usr", "/usr/local") for name in ("bin", "lib", "lib64")),
    "/usr/share",
    "/nix/store",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/dev/random",
    "/dev/urandom",
    "/dev/zero",
)


def lock_down(job: Job) -> tuple[set[str], int | None]:
    """Returns the protections that are in force, and the seccomp listener if there is one."""
    protections: set[str] = set()
    listener, packages = None, _packages()
    if linux.IS_LINUX:
        protections, listener = _isolate(job, packages)
    elif os.geteuid() != 0:
        # Without Linux, an escaped child could not be found, so children are forbidden. Threads work.
        _limit(resource.RLIMIT_NPROC, 0)
        protections.add("processes")
    for folder in packages:
        # Root may have just lost access to this folder. Failed imports would look like wrong answers.
        os.scandir(folder).close()
    _limit(resource.RLIMIT_CORE, 0)
    _limit(resource.RLIMIT_FSIZE, MAX_FILE)
    _limit(resource.RLIMIT_NOFILE, MAX_OPEN_FILES)
    # This limit stops a process that outlives the supervisor.
    _limit(resource.RLIMIT_CPU, math.ceil(job.seconds) + 2)
    # macOS does not enforce RLIMIT_AS.
    if linux.IS_LINUX:
        if (most := _limit(resource.RLIMIT_AS, job.memory)) < job.memory:
            raise OSError(f"a process may have only {most // MIB} MiB here; lower scorer.memoryMiB")
        protections.add("memory")
    return protections, listener


def _isolate(job: Job, packages: list[str]) -> tuple[set[str], int | None]:
    protections: set[str] = set()
    listener, version = None, 0
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
        file.write("1000")
    if "namespaces" not in job.without:
        with suppress(OSError):
            # No process outside can be inspected from a user namespace.
            linux.call("unshare", linux.NEW_USERS)
            protections.add("secrets")
            linux.call("unshare", linux.NEW_NETWORK)
            protections.add("network")
    linux.drop_privileges()
    linux.die_with_parent()
    if "landlock" not in job.without:
        with suppress(OSError):
            version = landlock.restrict(
                [*_SYSTEM, *_python(), *packages, *job.libraries], [job.folder, os.devnull]
            )
            protections |= {"files", "secrets"}
    if version >= landlock.SCOPES_SIGNALS:
        protections.add("signals")
    if "seccomp" not in job.without:
        with suppress(OSError):
            listener = seccomp.restrict(
                may_signal="signals" in protections, with_listener="listener" not in job.without
            )
            protections |= {"network", "sockets", "signals", "processes"}
    return protections, listener


def _python() -> list[str]:
    """Only Python's own folders, since the whole prefix may be a project or a home directory."""
    parts = ("bin", "lib", "lib64", "pyvenv.cfg")
    return [f"{prefix}/{part}" for prefix in (sys.prefix, sys.base_prefix) for part in parts]


def _packages() -> list[str]:
    """The package folders, without the source folders of editable installs."""
    prefixes = tuple(prefix.rstrip("/") + "/" for prefix in (sys.prefix, sys.base_prefix))
    return [folder for folder in sys.path if folder.startswith(prefixes) and os.path.isdir(folder)]


def _limit(kind: int, wanted: int) -> int:
    _, hard = resource.getrlimit(kind)
    value = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    resource.setrlimit(kind, (value, value))
    return value
