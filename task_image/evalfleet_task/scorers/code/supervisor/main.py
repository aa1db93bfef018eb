"""Reads a job and prints the verdict. If the supervisor itself fails, it prints a message instead."""

# Importing pathlib would slow the start of every program.
# ruff: noqa: PTH102

import json
import os
import signal
import socket
import sys
from contextlib import suppress
from typing import NoReturn

from . import linux, program, usage
from .job import Job, Verdict
from .lockdown import lock_down
from .monitor import Monitor

_HANDLED = (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
# These signals may come from the OOM killer or a scheduler.
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_REPORT = 3


def main() -> None:
    job = Job(**json.loads(sys.stdin.buffer.readline()))
    # Signals are only recorded, so that none interrupts the cleanup.
    wakeup, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    for number in _HANDLED:
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    if linux.IS_LINUX:
        linux.adopt_orphans()
    os.mkdir(job.folder, 0o700)
    try:
        verdict, protections = _supervise(job, wakeup)
    finally:
        usage.end_processes()
        usage.remove_folder(job.folder)
    print(json.dumps({"verdict": verdict, "protections": protections}), flush=True)
    os._exit(0)


def _supervise(job: Job, wakeup: int) -> tuple[Verdict, list[str]]:
    # The random token keeps a program's own output from being mistaken for a verdict.
    token = os.urandom(16).hex().encode()
    (output, its_output), (report, its_report), (setup, its_setup) = os.pipe(), os.pipe(), socket.socketpair()
    child = os.fork()
    if child == 0:
        _become_program(job, token, its_setup, its_output, its_report)
    monitor = None
    try:
        its_setup.close()
        message, listeners, _, _ = socket.recv_fds(setup, 2**16, 1)
        ready = json.loads(message or '{"fault": "its process ended before the program began"}')
        if "fault" in ready:
            raise SystemExit(ready["fault"])
        monitor = Monitor(job, child, output, report, listeners[0] if listeners else None)
        monitor.wait(wakeup)
    finally:
        if monitor is None or monitor.exit_code is None:
            os.kill(child, signal.SIGKILL)
        with suppress(OSError):
            os.killpg(child, signal.SIGKILL)
    return _verdict_of(monitor, token), ready["protections"]


def _become_program(job: Job, token: bytes, setup: socket.socket, output: int, report: int) -> NoReturn:
    # Keep references, since the program may replace any of these functions.
    write, leave, own_id, encode = os.write, os._exit, os.getpid, json.JSONEncoder().encode
    try:
        try:
            _prepare(job, setup)
        except BaseException as error:
            setup.send(json.dumps({"fault": f"{type(error).__name__}: {error}"}).encode())
            raise
        first = own_id()
        for source, target in ((os.open(os.devnull, os.O_RDONLY), 0), (output, 1), (output, 2)):
            os.dup2(source, target)
        os.dup2(report, _REPORT, inheritable=False)
        setup.close()
        os.closerange(_REPORT + 1, 256)
        signal.setitimer(signal.ITIMER_PROF, job.seconds)
        verdict = program.run(job)
        # A fork of the program gets here too.
        if own_id() == first:
            write(_REPORT, token + encode(verdict).encode() + token)
    finally:
        leave(1)


def _prepare(job: Job, setup: socket.socket) -> None:
    os.setsid()
    signal.set_wakeup_fd(-1)
    for number in (*_HANDLED, signal.SIGPROF):
        signal.signal(number, signal.SIG_DFL)
    os.chdir(job.folder)
    protections, listener = lock_down(job)
    if lost := set(job.required) - protections:
        raise OSError(f"the protection of {' and '.join(sorted(lost))} can no longer be had")
    message = json.dumps({"protections": sorted(protections)}).encode()
    if listener is None:
        setup.send(message)
    else:
        socket.send_fds(setup, [message], [listener])


def _verdict_of(monitor: Monitor, token: bytes) -> Verdict:
    if monitor.exceeded:
        return Verdict(monitor.exceeded)
    if len(parts := monitor.reported.split(token)) == 3:
        with suppress(ValueError, TypeError):
            return Verdict(*json.loads(parts[1]))
    assert monitor.exit_code is not None
    number = -monitor.exit_code
    if number <= 0:
        return Verdict("exited", f"exit code {monitor.exit_code}")
    if number in (signal.SIGPROF, signal.SIGXCPU):
        return Verdict("timeout")
    return Verdict("killed" if number in _FROM_OUTSIDE else "crashed", f"signal {number}")
