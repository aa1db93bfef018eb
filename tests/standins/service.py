"""What the stand-ins for dlc, volc and rjob share: their books, their faults and their jobs' processes.

Everything is kept in the folder that STANDIN_STATE names. Each job has a detached keeper, which takes it
through the queue, runs it, and obeys the files `<id>.stop` and `<id>.kill`.
Imports are few, for a quick start.
"""

import fcntl
import json
import os
import sys
import time

COMMANDS = ("submit", "status", "find", "cancel", "log")
FAULTS = ("hang", "garble", "fail", "refuse", "hang-after", "garble-after", "kill-caller-after")
# The states on the way in; then the words for succeeded, failed, stopping and stopped.
WORDS = {
    "dlc": (("Creating", "Queuing", "EnvPreparing"), "Succeeded", "Failed", "Stopping", "Stopped"),
    "volc": (("Initialized", "Queue", "Staging"), "Success", "Failed", "Killing", "Killed"),
    "rjob": (("Inqueue", "Inqueue", "Starting"), "Succeeded", "Failed", "Stopping", "Stopped"),
}
ENDED = {
    *("Succeeded", "SucceededReserving", "Success", "SuccessHolding", "Completed", "Timeout"),
    *("Failed", "FailedReserving", "FailedHolding", "Exception", "Stopped", "Killed", "Cancelled"),
}
_TICK = 0.03
_GRACE_SECONDS = 10
_HANG_SECONDS = 900
_SIGKILL, _SIGTERM = 9, 15


class Refusal(Exception):
    """Ends a command with these words on stderr, and exit code 1."""


class Service:
    def __init__(self, kind, folder):
        self.kind, self.folder = kind, str(folder)
        self.waits, self.succeeded, self.failed, self.stopping, self.stopped = WORDS[kind]

    def path(self, name):
        return f"{self.folder}/{name}"

    def has(self, name):
        return os.access(self.path(name), os.F_OK)

    def touch(self, name):
        os.close(self._open(name))

    def lock(self, name, how=fcntl.LOCK_EX):
        """Held until the descriptor is closed."""
        descriptor = self._open(name)
        try:
            fcntl.flock(descriptor, how)
        except OSError:
            os.close(descriptor)
            raise
        return descriptor

    def books(self):
        books = {"jobs": {}, "calls": [], "faults": []}
        with os.fdopen(self._open("books")) as file:
            # A journal, so that a command that is killed as it writes spoils nothing.
            for line in file:
                if line.endswith("\n"):
                    _apply(books, *json.loads(line))
        return books

    def record(self, *event):
        descriptor = self._open("books", os.O_APPEND)
        os.write(descriptor, json.dumps(event).encode() + b"\n")
        os.close(descriptor)

    def jobs(self):
        """Oldest first. A state that a test has set hides the real one."""
        jobs = list(self.books()["jobs"].values())
        for job in jobs:
            state = self.stopping if job["live"] and job.get("stop") else job["state"]
            job["state"] = job.get("shown") or state
        return jobs

    def listed(self):
        return [job for job in reversed(self.jobs()) if not job.get("forgotten")]

    def job(self, job_id):
        return next((job for job in self.listed() if job["id"] == job_id), None)

    def update(self, job_id, **fields):
        self.record("job", job_id, fields)

    def new_id(self, name):
        if self.kind == "rjob":
            return name
        # Counted, since five random characters collide among a few hundred jobs.
        counter = self._open("count", os.O_APPEND)
        os.write(counter, b".")
        number = os.lseek(counter, 0, os.SEEK_CUR)
        os.close(counter)
        if self.kind == "dlc":
            return f"dlc{os.urandom(4).hex()}{number:05x}"
        return f"t-{time.strftime('%Y%m%d%H%M%S')}-{number:05x}"

    def add(self, name, state, **fields):
        job_id = self.new_id(name)
        self.update(
            job_id, **{"id": job_id, "name": name, "state": state, "argv": [], "live": False} | fields
        )
        return job_id

    def start(self, name, command, replicas=1, **fields):
        job_id = self.add(name, self.waits[0], argv=[self.kind, *sys.argv[1:]], live=True, **fields)
        reading, writing = os.pipe()
        if os.fork() == 0:
            try:
                os.setsid()
                nothing = os.open(os.devnull, os.O_RDWR)
                for stream in (0, 1, 2):
                    os.dup2(nothing, stream)
                os.close(writing)
                self._keep(job_id, command, replicas)
            finally:
                os._exit(0)
        # Until the keeper has left this process group, which the caller may kill.
        os.close(writing)
        os.read(reading, 1)
        return job_id

    def stop(self, job_id):
        job = self.job(job_id)
        self.update(job_id, shown=None if job["live"] else self.stopped, stop=True)
        self.touch(f"{job_id}.stop")

    def log(self, job_id, lines):
        with os.fdopen(self._open(f"{job_id}.log"), errors="replace") as file:
            return "".join(file.readlines()[-int(lines) :])

    def serve(self, command, work, banner):
        """Runs one command, with the fault that is due. `work` gives what it prints."""
        # Keepers inherit this lock, so whoever gets it alone knows that every process has ended.
        self.lock("alive", fcntl.LOCK_SH)
        caller, fault = os.getppid(), self._take_fault(command)
        try:
            if fault == "fail" or self.has("closed"):
                raise Refusal("Error: code: 503, ServiceUnavailable: please try again later")
            if fault == "refuse":
                raise Refusal("Error: code: 403, Forbidden: permission denied")
            said = "" if fault in ("hang", "garble") else work()
        except Refusal as refusal:
            sys.stdout.write(banner)
            sys.exit(str(refusal))
        if fault == "kill-caller-after" and os.getppid() == caller:
            os.kill(caller, _SIGKILL)
        if fault in ("hang", "hang-after"):
            deadline = time.monotonic() + _HANG_SECONDS
            while not self._closed() and time.monotonic() < deadline:
                time.sleep(_TICK)
            sys.exit(1)
        garbage = b'<html>\xff\xfe Failed\n| Stopped |\n[{"Status":"Fai'
        sys.stdout.buffer.write(banner.encode())
        sys.stdout.buffer.write(garbage if fault in ("garble", "garble-after") else os.fsencode(said))

    def _open(self, name, flags=0):
        return os.open(self.path(name), os.O_RDWR | os.O_CREAT | flags, 0o600)

    def _closed(self):
        return self.has("closed") or not self.has("")

    def _take_fault(self, command):
        lock = self.lock("turn")
        self.record("call", [self.kind, *sys.argv[1:]])
        faults = self.books()["faults"]
        due = next((n for n, fault in enumerate(faults) if fault[0] == command and fault[2] > 0), None)
        if due is not None:
            self.record("spent", due)
        os.close(lock)
        return None if due is None else faults[due][1]

    def _keep(self, job_id, command, replicas):
        def told(what):
            return self.has(f"{job_id}.{what}") or self._closed()

        code = None
        try:
            for number, state in enumerate((*self.waits[1:], "Running")):
                time.sleep(_TICK)
                while number == 1 and self.has("hold") and not (told("stop") or told("kill")):
                    time.sleep(_TICK)
                if told("stop") or told("kill"):
                    return
                self.update(job_id, state=state)
            code = self._run(job_id, command, replicas, told)
        finally:
            state = self.stopped if told("stop") else self.succeeded if code == 0 else self.failed
            self.update(job_id, state=state, live=False, code=code)

    def _run(self, job_id, command, replicas, told):
        import subprocess
        from contextlib import suppress

        def send(signal):
            for process in processes:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal)

        env = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
        log = self._open(f"{job_id}.log", os.O_APPEND)
        processes = [
            subprocess.Popen(command, env=env, cwd="/", stdout=log, stderr=log, start_new_session=True)
            for _ in range(replicas)
        ]
        self.update(job_id, pids=[process.pid for process in processes])
        deadline = None
        while None in [process.poll() for process in processes]:
            if told("kill") or (deadline and time.monotonic() > deadline):
                break
            if told("stop") and not deadline:
                send(_SIGTERM)
                deadline = time.monotonic() + _GRACE_SECONDS
            time.sleep(_TICK)
        # A container takes what is left in it along.
        send(_SIGKILL)
        return max(abs(process.wait()) for process in processes)


def _apply(books, what, *details):
    if what == "job":
        books["jobs"].setdefault(details[0], {}).update(details[1])
    elif what == "spent":
        books["faults"][details[0]][2] -= 1
    else:
        books[f"{what}s"].append(details[0])


def parse(words, valued, switches=(), required=()):
    """The options by name, and the other words."""
    options, plain, words = {}, [], list(words)
    while words:
        word = words.pop(0)
        name, equals, value = word.partition("=")
        if not word.startswith("-"):
            plain.append(word)
            continue
        if name in switches:
            value = value if equals else "true"
            if value.lower() not in ("true", "false"):
                raise Refusal(f"Error: invalid argument {value!r} for {name}")
        elif name not in valued:
            raise Refusal(f"Error: unknown flag: {name}")
        elif not equals:
            if not words or words[0].startswith("-"):
                raise Refusal(f"Error: invalid use of {name}: it needs an argument")
            value = words.pop(0)
        options[name] = value
    for name in required:
        if not options.get(name):
            raise Refusal(f"Error: invalid request: {name} is required")
    return options, plain


def from_environment(kind):
    return Service(kind, os.environ["STANDIN_STATE"])
