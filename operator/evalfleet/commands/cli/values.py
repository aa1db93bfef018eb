"""Parsers for the values of flags."""

import math
from argparse import ArgumentTypeError


def address(text: str) -> tuple[str | None, int]:
    """[HOST:]PORT, with an IPv6 host in brackets."""
    host, _, port = text.rpartition(":")
    bracketed = host.startswith("[") and host.endswith("]")
    if not (port.isascii() and port.isdigit() and int(port) < 2**16) or (":" in host and not bracketed):
        raise ArgumentTypeError(f"{text!r} is not PORT or HOST:PORT, as in 9400, 0.0.0.0:9400 or [::1]:9400")
    return (host[1:-1] if bracketed else host) or None, int(port)


def positive_number(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise ArgumentTypeError(f"{text!r} is not a number above 0")
    return number


def namespaced_name(text: str) -> tuple[str, str]:
    namespace, _, name = text.partition("/")
    if not (namespace and name) or "/" in name:
        raise ArgumentTypeError(f"{text!r} is not NAMESPACE/NAME")
    return namespace, name
