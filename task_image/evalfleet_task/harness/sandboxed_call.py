"""Calls one function of a task. This file's text is what runs in the sandbox, so it imports nothing of ours.

A task's checker usually takes any exception for a wrong answer. If the sandbox denies the checker itself
something, every row would score zero in silence. So such a denial is noticed here, and fails the call.
"""

import errno
import importlib.util
import json
import multiprocessing
import os
import pickle
import sys
import tempfile
import traceback
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from types import FrameType
from typing import Any

_DENIALS = (errno.EACCES, errno.EPERM, errno.ENOENT, errno.EROFS, errno.EAFNOSUPPORT, errno.ENOSYS)


class _SharedList:
    """A list that forked processes share. It is all that checkers use of a multiprocessing.Manager."""

    def __init__(self, items: Iterable[Any] = ()) -> None:
        self._file, _ = tempfile.mkstemp()
        for item in items:
            self.append(item)

    def append(self, item: object) -> None:
        os.write(self._file, pickle.dumps(item).hex().encode() + b"\n")

    def __iter__(self) -> Iterator[Any]:
        lines = os.pread(self._file, os.fstat(self._file).st_size, 0).split()
        return (pickle.loads(bytes.fromhex(line.decode())) for line in lines)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, place: int) -> Any:
        return list(self)[place]


class _Watcher:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        # A file, since the checker may be in a forked process.
        self.denials = _SharedList()

    def trace(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "exception" and isinstance(error := argument[1], OSError) and error.errno in _DENIALS:
            frames = (inner for inner, _ in traceback.walk_tb(argument[2]))
            if not any(map(self._is_executed_text, frames)):
                self.denials.append(f"{type(error).__name__}: {error}")
        frame.f_trace_lines = False
        return self.trace if frame.f_code.co_filename.startswith(self._folder) else None

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("subprocess.Popen", "os.system", "os.exec"):
            words = arguments[1] if event != "os.system" else os.fsdecode(arguments[0]).split()
            # With a shell, the command is its last argument.
            program = os.fsdecode(
                words[2].split()[0] if words[1:2] == ["-c"] and "sh" in words[0] else words[0]
            )
            stack = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
            frames = takewhile(lambda frame: frame.f_code is not call.__code__, stack)
            if not (Path(program).name.startswith("python") or any(map(self._is_executed_text, frames))):
                self.denials.append(f"it starts {program}, and only Python is known to work there")

    def _is_executed_text(self, frame: FrameType) -> bool:
        name = frame.f_code.co_filename
        return name.startswith("<") and not name.startswith(("<frozen", "<solution"))


class _Manager:
    """The real one needs a socket."""

    list = _SharedList

    def __init__(self, watcher: _Watcher) -> None:
        self._watcher = watcher

    def __getattr__(self, name: str) -> Any:
        self._watcher.denials.append(f"it uses Manager.{name}, and only Manager.list works there")
        raise AttributeError(name)

    def __enter__(self) -> "_Manager":
        return self

    def __exit__(self, *_: object) -> None:
        pass

    shutdown = __exit__


def call(given: bytes) -> str:
    """Returns the function's result as JSON."""
    files, file, name, arguments, options = pickle.loads(given)
    folder, dumps = Path("task").absolute(), json.dumps
    for path, source in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(source)
    sys.path.insert(0, str((folder / file).parent))
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
    watcher = _Watcher(str(folder))
    multiprocessing.set_start_method("fork")
    vars(multiprocessing)["Manager"] = lambda: _Manager(watcher)
    spec = importlib.util.spec_from_file_location("task_code", folder / file)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules["task_code"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    sys.addaudithook(watcher.audit)
    sys.settrace(watcher.trace)
    result = getattr(module, name)(*arguments, **options)
    sys.settrace(None)
    for denial in watcher.denials:
        raise RuntimeError(f"the task's own code cannot work in the sandbox ({denial})")
    return dumps(result, default=lambda value: value.tolist())
