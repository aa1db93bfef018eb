"""Masks secrets in a text, including their escaped forms."""

import re
from base64 import b64encode
from collections.abc import Iterable
from functools import cache
from html.entities import codepoint2name
from urllib.parse import unquote
from urllib.request import getproxies

# A shorter secret may be part of an ordinary word, and is masked only where it stands alone.
_DISTINCT_LENGTH = 8
# urlsplit is not used, because people leave a slash or a hash in a password unescaped.
_CREDENTIALS = re.compile(r"(?:\w+://)?+(.+)@")


class Mask:
    def __init__(self, secrets: Iterable[str]) -> None:
        longest_first = sorted(filter(None, set(secrets)), key=len, reverse=True)
        self._pattern = re.compile("|".join(map(_spellings, longest_first))) if longest_first else None

    def __call__(self, text: str) -> str:
        return self._pattern.sub("***", text) if self._pattern else text


def proxy_secrets() -> list[str]:
    """The passwords in `https_proxy` and similar variables, also in their Proxy-Authorization form."""
    found = []
    for address in getproxies().values():
        if match := _CREDENTIALS.match(address):
            user, _, password = match[1].partition(":")
            basic = b64encode(unquote(f"{user}:{password}").encode(errors="replace")).decode()
            # A token may stand alone, in the user's place.
            found += [password or user, unquote(password or user), basic]
    return found


def without_proxy_secrets(text: str) -> str:
    """Any library's error may quote the proxy's address."""
    return _mask_of(*proxy_secrets())(text)


@cache
def _mask_of(*secrets: str) -> Mask:
    return Mask(secrets)


def _spellings(secret: str) -> str:
    pattern = "".join(map(_spellings_of_character, secret))
    return pattern if len(secret) >= _DISTINCT_LENGTH else f"(?<![A-Za-z0-9]){pattern}(?![A-Za-z0-9])"


def _spellings_of_character(character: str) -> str:
    """Matches a character and its JSON, URL and HTML escapes. A gateway may escape an error twice."""
    code = ord(character)
    escapes = [
        rf"\\{{1,4}}u{code:04x}",
        "".join(f"%(?:25)?{byte:02x}" for byte in character.encode(errors="replace")),
        f"&#0*{code};|&#x0*{code:x};",
        *([f"&{codepoint2name[code]};"] if code in codepoint2name else []),
        *([r"\+"] if character == " " else []),
    ]
    plain = (r"\\{0,7}" if character in "/\\\"'" else "") + re.escape(character)
    return f"(?:(?i:{'|'.join(escapes)})|{plain})"
