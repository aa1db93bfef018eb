"""The worker's program: it compares two expressions for each line of its input, by math-verify."""

import json
import logging
import re
import resource
import signal
import sys
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

from math_verify import LatexExtractionConfig, parse, verify
from sympy import Expr, Symbol

from evalfleet_task.scorers.maths.worker import Verdict

_LATEX = LatexExtractionConfig(
    normalization_config=replace(LatexExtractionConfig().normalization_config, units=False)
)
# The library takes what differs by less than this many digits after the point for equal.
_DIGITS = 100

_DECIMAL = re.compile(r"(?<![\d.])(\d*+)\.(\d*+)(?:\\overline\{(\d++)\}|(?<=\d)(?![eE][-+]?\d|\.| ?\\%))")
# The library takes 2(3) and "2 3" for mixed numbers, and adds them up. It drops the subscript of a number.
_FACTOR = re.compile(r"(?<![_^\d])\d++(?= ?\()|\)(?= ?(?:[(\d]|\\frac))")
_NO_VALUE = re.compile(r"\A-?\d++ \d|\d_")
_SCIENTIFIC = re.compile(r"(-?\d++(?:\.\d++)?)[eE]([-+]?\d++)")


def compare(gold: str, answer: str) -> Verdict:
    right, given = _parsed(gold), _parsed(answer)
    if right is None:
        return "different"  # Only its own spelling equals it, and that was tried.
    # Only the right side counts, so that the left need not be readable, as \det A is not.
    if given is None and "=" not in gold and re.fullmatch(r"\\?[A-Za-z][^=,+\-]*=[^=]+", answer):
        given = _parsed(answer.partition("=")[2].strip())
    if given is None:
        return "unreadable"
    if all(isinstance(side, Expr) and side.is_number for side in (right, given)):
        with suppress(ArithmeticError, TypeError, ValueError):
            # Exactly, or 1/2004! would equal 1/2006!.
            if (difference := right.doit() - given.doit()).is_Rational:
                return "equal" if difference == 0 else "different"
    is_equal = verify(
        right,
        given,
        float_rounding=12,
        numeric_precision=_DIGITS,
        allow_set_relation_comp=True,
        timeout_seconds=None,
    )
    return "equal" if is_equal else "different"


@lru_cache(maxsize=1024)
def _parsed(latex: str) -> Any:
    if _NO_VALUE.search(latex):
        return None
    if scientific := _SCIENTIFIC.fullmatch(latex):
        latex = rf"{scientific[1]} \cdot 10^{{{scientific[2]}}}"
    latex = _FACTOR.sub(r"\g<0> \\cdot ", _DECIMAL.sub(_as_fraction, latex))
    if r"\begin" not in latex:
        latex = latex.replace(r"\\ ", ", ")  # Of several lines, it would read the last.
    # As LaTeX only: the library's reader of plain expressions hands them to Python's eval.
    found = parse(
        f"$${latex}$$",
        [_LATEX],
        fallback_mode="no_fallback",
        extraction_mode="first_match",
        parsing_timeout=None,
    )
    if not found or not isinstance(found[0], Expr):
        return found[0] if found else None
    # It guesses from the spelling whether letters are real, so that the i of 5i is not that of 5.0i.
    unreal = (symbol for symbol in found[0].free_symbols if symbol.is_real is False)
    return found[0].xreplace({symbol: Symbol(symbol.name, real=True) for symbol in unreal})


def _as_fraction(decimal: re.Match[str]) -> str:
    """The library would round it, and 0.0000001 would be zero."""
    whole, places, repeating = decimal.groups("")
    numerator, denominator = int(f"0{whole}{places}"), 10 ** len(places)
    if repeating:
        nines = 10 ** len(repeating) - 1
        numerator, denominator = numerator * nines + int(repeating), denominator * nines
    return rf"(\frac{{{numerator}}}{{{denominator}}})"


def _serve(seconds: float, memory: int) -> None:
    logging.disable()
    # Ctrl-C is for the task, whose end closes the input.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for fatal in (signal.SIGPROF, signal.SIGPIPE):
        signal.signal(fatal, signal.SIG_DFL)
    for limit, value in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_AS, memory)):
        with suppress(ValueError, OSError):  # It is lower already, or this is macOS.
            resource.setrlimit(limit, (value, value))
    verdicts, sys.stdout = sys.stdout, sys.stderr
    compare("x + 1", "1 + x + 0")  # What is loaded on first use is charged to no answer.
    for line in sys.stdin:
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            verdict = compare(*json.loads(line))
        except (MemoryError, RecursionError):
            verdict = "too costly"
        except Exception:  # SymPy raises anything on what has no value.
            verdict = "unreadable"
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(verdict), file=verdicts, flush=True)


if __name__ == "__main__":
    _serve(float(sys.argv[1]), int(sys.argv[2]))
