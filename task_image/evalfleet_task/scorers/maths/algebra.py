"""The worker's main program: for each line of input, it compares two expressions with math-verify."""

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
# math-verify treats numbers as equal if they agree to this many digits after the point.
_DIGITS = 100

_DECIMAL = re.compile(r"(?<![\d.])(\d*+)\.(\d*+)(?:\\overline\{(\d++)\}|(?<=\d)(?![eE][-+]?\d|\.| ?\\%))")
# math-verify reads 2(3) and "2 3" as mixed numbers, and drops the subscript of a number.
_FACTOR = re.compile(r"(?<![_^\d])\d++(?= ?\()|\)(?= ?(?:[(\d]|\\frac))")
_NO_VALUE = re.compile(r"\A-?\d++ \d|\d_")
_SCIENTIFIC = re.compile(r"(-?\d++(?:\.\d++)?)[eE]([-+]?\d++)")


def compare(gold: str, answer: str) -> Verdict:
    right, given = _parsed(gold), _parsed(answer)
    if right is None:
        return "different"  # Only the same spelling could equal it, and that was already checked.
    # Only the right side counts, so an unparsable left side such as \det A does no harm.
    if given is None and "=" not in gold and re.fullmatch(r"\\?[A-Za-z][^=,+\-]*=[^=]+", answer):
        given = _parsed(answer.partition("=")[2].strip())
    if given is None:
        return "unreadable"
    if all(isinstance(side, Expr) and side.is_number for side in (right, given)):
        with suppress(ArithmeticError, TypeError, ValueError):
            # Compare exactly, or 1/2004! would equal 1/2006!.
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
        latex = latex.replace(r"\\ ", ", ")  # math-verify would read only the last of several lines.
    # Parse as LaTeX only, because math-verify passes plain expressions to Python's eval.
    found = parse(
        f"$${latex}$$",
        [_LATEX],
        fallback_mode="no_fallback",
        extraction_mode="first_match",
        parsing_timeout=None,
    )
    if not found or not isinstance(found[0], Expr):
        return found[0] if found else None
    # math-verify guesses from the spelling whether a letter is real, so 5i and 5.0i would differ.
    unreal = (symbol for symbol in found[0].free_symbols if symbol.is_real is False)
    return found[0].xreplace({symbol: Symbol(symbol.name, real=True) for symbol in unreal})


def _as_fraction(decimal: re.Match[str]) -> str:
    """math-verify would round a decimal, and read 0.0000001 as zero."""
    whole, places, repeating = decimal.groups("")
    numerator, denominator = int(f"0{whole}{places}"), 10 ** len(places)
    if repeating:
        nines = 10 ** len(repeating) - 1
        numerator, denominator = numerator * nines + int(repeating), denominator * nines
    return rf"(\frac{{{numerator}}}{{{denominator}}})"


def _serve(seconds: float, memory: int) -> None:
    logging.disable()
    # The task handles Ctrl-C. This process ends when the task closes its input.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for fatal in (signal.SIGPROF, signal.SIGPIPE):
        signal.signal(fatal, signal.SIG_DFL)
    for limit, value in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_AS, memory)):
        with suppress(ValueError, OSError):  # The limit is already lower, or this is macOS.
            resource.setrlimit(limit, (value, value))
    verdicts, sys.stdout = sys.stdout, sys.stderr
    compare("x + 1", "1 + x + 0")  # Warm up, so that lazy imports count against no answer's time.
    for line in sys.stdin:
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            verdict = compare(*json.loads(line))
        except (MemoryError, RecursionError):
            verdict = "too costly"
        except Exception:  # SymPy may raise any exception for an undefined value.
            verdict = "unreadable"
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(verdict), file=verdicts, flush=True)


if __name__ == "__main__":
    _serve(float(sys.argv[1]), int(sys.argv[2]))
