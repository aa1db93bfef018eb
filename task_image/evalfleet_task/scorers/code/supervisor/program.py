"""Runs a program and its tests in this process."""

import errno
import random
import sys
from types import ModuleType, TracebackType

from .job import Job, Verdict

_SOLUTION, _TESTS = "<solution>", "<tests>"
_MAX_WORDS = 500


def run(job: Job) -> Verdict:
    module = ModuleType("solution")
    sys.modules["solution"] = sys.modules["__main__"] = module
    sys.argv = ["solution"]
    sys.dont_write_bytecode = True
    # Keep references, since the program may replace these functions.
    seed, execute = random.seed, exec
    try:
        tests = compile(job.tests, _TESTS, "exec", dont_inherit=True)
        seed(0)
        for piece in job.pieces:
            execute(compile(piece, _SOLUTION, "exec", dont_inherit=True), module.__dict__)
        # The tests' `if __name__ == "__main__"` block must run, unlike the program's.
        module.__name__ = "__main__"
        seed(0)
        execute(tests, module.__dict__)
    except MemoryError:
        return Verdict("memory")
    except BaseException as error:
        return _verdict_of(error, job.tests)
    result = module.__dict__.get("__result__")
    return Verdict("passed", result=result if type(result) is str else None)


def _verdict_of(error: BaseException, tests: str) -> Verdict:
    frames = _frames(error.__traceback__)
    files = [frame.tb_frame.f_code.co_filename for frame in frames]
    if isinstance(error, SystemExit):
        # unittest.main() exits after it has run the tests.
        if _SOLUTION not in files and files[-1].endswith("unittest/main.py"):
            return Verdict("failed", "unittest reports a failure") if error.code else Verdict("passed")
        return Verdict("exited", _words(error))
    if isinstance(error, OSError) and error.errno == errno.EFBIG:
        return Verdict("files")
    numbers = [frame.tb_lineno for frame, file in zip(frames, files, strict=True) if file == _TESTS]
    line = "".join(tests.split("\n")[numbers[-1] - 1 : numbers[-1]]) if numbers else ""
    return Verdict("failed", _words(error), line.strip()[:_MAX_WORDS] or None)


def _frames(traceback: TracebackType | None) -> list[TracebackType]:
    frames = []
    while traceback:
        frames.append(traceback)
        traceback = traceback.tb_next
    return frames


def _words(error: BaseException) -> str:
    try:
        words = f"{type(error).__name__}: {error}".removesuffix(": ")
    except Exception:
        words = type(error).__name__
    return words[:_MAX_WORDS].encode(errors="backslashreplace").decode()
