"""Measures the processes and files that a program has created, and removes them at the end."""

# Importing pathlib would slow the start of every program.
# ruff: noqa: PTH106, PTH114, PTH123, PTH208

import os
import resource
import signal
import time
from contextlib import suppress
from typing import NamedTuple

from .job import MAX_FILES, MAX_FOLDER
from .linux import IS_LINUX


class Process(NamedTuple):
    id: int
    threads: int
    # CPU time, including that of the children that the process has waited for.
    seconds: float
    memory: int


def descendants() -> list[Process]:
    """The supervisor adopts orphans, so neither setsid nor a double fork hides a process from this list."""
    ticks, page = os.sysconf("SC_CLK_TCK"), resource.getpagesize()
    children: dict[int, list[Process]] = {}
    for name in filter(str.isdigit, os.listdir("/proc") if IS_LINUX else ()):
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
            seconds = sum(map(int, fields[11:15])) / ticks
            process = Process(int(name), int(fields[17]), seconds, int(fields[21]) * page)
            children.setdefault(int(fields[1]), []).append(process)
    found = children.pop(os.getpid(), [])
    for process in found:
        found.extend(children.pop(process.id, ()))
    return found


def seconds_of_the_ended() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def seconds_queued(process: int) -> float:
    """How long the process has waited for a core."""
    with suppress(OSError), open(f"/proc/{process}/schedstat") as file:
        return int(file.read().split()[1]) / 1e9
    return 0


def end_processes() -> None:
    while True:
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return
        for process in descendants():
            with suppress(ProcessLookupError):
                os.kill(process.id, signal.SIGKILL)
        time.sleep(0.002)


def is_overfull(folder: str) -> bool:
    size, files, folders = 0, 0, [folder]
    while folders and files <= MAX_FILES:
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                files += 1
                size += entry.stat(follow_symlinks=False).st_size
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
    return size > MAX_FOLDER or files > MAX_FILES


def remove_folder(folder: str) -> None:
    try:
        os.rmdir(folder)
    except FileNotFoundError:
        pass
    except OSError:
        import subprocess

        # Unlike shutil.rmtree, these commands cope with any depth and with unreadable folders.
        for command in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
            if command[0] == "rm" or not os.path.islink(folder):
                subprocess.run([*command, folder], check=False, capture_output=True)
