"""Access control for a metrics port. Beyond loopback, it always requires a token and HTTPS."""

import hmac
import ipaddress
import os
import secrets
import socket
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from evalfleet.control.monitoring.certificates import server_context
from evalfleet_api.errors import InvalidInputError

# Returns OK, UNAUTHORIZED or FORBIDDEN for a bearer token. Raises OSError if it cannot decide.
Check = Callable[[str], Awaitable[HTTPStatus]]


@dataclass(frozen=True)
class TokenFile:
    """The file is read at each scrape, so that the token can be replaced."""

    path: Path

    async def __call__(self, token: str) -> HTTPStatus:
        is_right = hmac.compare_digest(token.encode(), self.path.read_bytes().strip())
        return HTTPStatus.OK if is_right else HTTPStatus.UNAUTHORIZED


@dataclass(frozen=True)
class Port:
    listener: socket.socket
    tls: ssl.SSLContext | None = None
    # Without a check, anyone who reaches the port may read.
    check: Check | None = None

    @property
    def url(self) -> str:
        host, port = self.listener.getsockname()[:2]
        return f"{'https' if self.tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}/metrics"

    def describe(self) -> str:
        whom = f", for the bearer token in {self.check.path}" if isinstance(self.check, TokenFile) else ""
        return f"Metrics are at {self.url}{whom}"


def own_token() -> TokenFile:
    """The user's token is the same for every run, so that Prometheus is set up only once."""
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return _token_file(folder / "evalfleet" / "metrics-token")


def guarded(
    listener: socket.socket,
    token_file: Path | None,
    certificates: Path | None,
    otherwise: Callable[[], Check] = own_token,
) -> Port:
    """`otherwise` supplies the check for a port that needs one and has no token file."""
    is_private = ipaddress.ip_address(listener.getsockname()[0]).is_loopback
    check = _token_file(token_file) if token_file else None if is_private else otherwise()
    return Port(listener, server_context(certificates) if certificates or not is_private else None, check)


def _token_file(path: Path) -> TokenFile:
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            # Another run may be creating the file at this moment.
            with suppress(FileExistsError), open(path, "x", opener=_for_its_owner) as file:
                file.write(f"{secrets.token_urlsafe(32)}\n")
        elif len(path.read_bytes().split()) != 1:
            raise InvalidInputError(f"{path} should hold one token; delete it, and a new one is made")
    except OSError as error:
        raise InvalidInputError(
            f"the metrics' token cannot be kept in {path}: {error.strerror}; choose a --metrics-token-file"
        ) from None
    return TokenFile(path)


def _for_its_owner(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
