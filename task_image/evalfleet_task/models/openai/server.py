"""A model server that a task starts on its own GPUs, and that cannot outlive it."""

import logging
import os
import shutil
import socket
import subprocess
import sys
import threading
from collections import deque
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from evalfleet_api.endpoints import ServerLaunch
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.text import one_line
from evalfleet_task.models.openai import guard
from evalfleet_task.models.openai.access import Access
from evalfleet_task.reporting.logs import NOT_ON_CONSOLE

_HOST = "127.0.0.1"
_PORT = "$(PORT)"
_LOOK_SECONDS = 0.25
_PROBE_SECONDS = 10
_LONGEST_LINE = 2**16
_LAST_LINES = 8
_LAST_WORDS = 700

log = logging.getLogger(__name__)


class Server:
    def __init__(self, launch: ServerLaunch, root: Path, access: Access) -> None:
        """Returns when the server is ready. The runner's loadTimeoutSeconds limits the wait."""
        self._access = access
        self._lines: deque[str] = deque(maxlen=_LAST_LINES)
        with ExitStack() as held:
            self._port = held.enter_context(_claim_port()).getsockname()[1]
            self.base_url = f"http://{_HOST}:{self._port}/v1"
            self._process = self._start(launch, root)
            self._reader = threading.Thread(target=self._read, name="server log", daemon=True)
            self._reader.start()
            held.callback(self._stop)
            while not self._is_ready(launch.ready_path):
                self.require_alive(_LOOK_SECONDS, "before it was ready")
            # If our server were dead, the answer would have come from another process.
            self.require_alive(0, "before it was ready")
            log.info("The server is ready")
            self._held = held.pop_all()

    def require_alive(self, within: float = 0, when: str = "while it was being asked") -> None:
        try:
            code = self._process.wait(within)
        except subprocess.TimeoutExpired:
            return
        self._reader.join(1)
        how = "killed, perhaps for lack of memory" if code == 128 + 9 else f"exit code {code}"
        words = " | ".join(list(self._lines))[-_LAST_WORDS:]
        raise ConnectionError(f"the model's server ended {when} ({how}); its last lines: {words or 'none'}")

    def close(self) -> None:
        self._held.close()

    def _start(self, launch: ServerLaunch, root: Path) -> subprocess.Popen[bytes]:
        command = [word.replace(_PORT, str(self._port)) for word in launch.command]
        if command == launch.command:
            log.warning("launch.command has no %s, so the server must listen on the variable PORT", _PORT)
        log.info("Starting %s on port %d", command[0], self._port)
        # The environment that holds evalfleet need not have been activated.
        path = os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)])
        if not shutil.which(root / command[0] if "/" in command[0] else command[0], path=path):
            raise InvalidInputError(
                f"launch.command cannot run {command[0]}; install it where the task runs, "
                "or on a cluster set pod.image"
            )
        return subprocess.Popen(
            [sys.executable, "-I", "-S", guard.__file__, *command],
            cwd=root,
            env=os.environ | {"PORT": str(self._port), "PATH": path, "PYTHONUNBUFFERED": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            # In its own process group, the guard survives to clean up when the task's group is killed.
            process_group=0,
        )

    def _stop(self) -> None:
        assert self._process.stdin is not None
        with suppress(BrokenPipeError), self._process.stdin as pipe:
            pipe.write(b".")
        self._process.wait()
        self._reader.join(1)

    def _read(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as output:
            while data := output.readline(_LONGEST_LINE):
                # Keep only the last state of a progress bar.
                line = self._access.without_keys(data.decode(errors="replace")).rstrip().rpartition("\r")[2]
                if line:
                    self._lines.append(one_line(line, _LAST_WORDS))
                    log.info("server: %s", line, extra=NOT_ON_CONSOLE)

    def _is_ready(self, path: str | None) -> bool:
        if path:
            return self._status(path) == 200
        # A server that has neither page counts as ready once it answers at all.
        for usual in ("/health", "/v1/models"):
            if (status := self._status(usual)) not in (401, 403, 404, 405, 501):
                return status == 200
        return True

    def _status(self, path: str) -> int | None:
        try:
            with closing(HTTPConnection(_HOST, self._port, timeout=_PROBE_SECONDS)) as connection:
                connection.request("GET", path, headers=self._access.headers)
                return connection.getresponse().status
        except (OSError, HTTPException):
            return None


def _claim_port() -> socket.socket:
    """Reserves a free TCP port by binding it for UDP, so that no other task takes it before the server."""
    while True:
        with socket.create_server((_HOST, 0)) as probe:
            claim = socket.socket(type=socket.SOCK_DGRAM)
            try:
                claim.bind(probe.getsockname())
            except OSError:
                claim.close()
            else:
                return claim
