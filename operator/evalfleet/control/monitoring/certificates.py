"""TLS for a metrics port: from a folder laid out like a TLS Secret, or else self-signed."""

import ssl
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from evalfleet_api.errors import InvalidInputError, PermanentError

_CERTIFICATE, _KEY = "tls.crt", "tls.key"


def server_context(folder: Path | None) -> ssl.SSLContext:
    if folder is None:
        # The ssl module takes a key only from a file.
        with tempfile.TemporaryDirectory() as scratch:
            _write_self_signed(Path(scratch))
            return _load(Path(scratch))
    try:
        context = _load(folder)
    except OSError as error:
        raise InvalidInputError(
            f"{folder} should hold a certificate in {_CERTIFICATE}, and its key in {_KEY} with no password: "
            f"{error.strerror}"
        ) from None

    def take_the_latest(connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        # Certificates are renewed in place. If loading fails midway, the original one is used.
        with suppress(OSError):
            connection.context = _load(folder)

    context.sni_callback = take_the_latest
    return context


def _load(folder: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    # Without a password argument, OpenSSL would prompt on the terminal for an encrypted key.
    context.load_cert_chain(folder / _CERTIFICATE, folder / _KEY, password="")
    return context


def _write_self_signed(folder: Path) -> None:
    """Uses a subprocess, so that the cryptography package does not keep 10 MiB in this process."""
    files = (str(folder / name) for name in (_CERTIFICATE, _KEY))
    command = [sys.executable, "-P", "-m", "evalfleet.control.monitoring.self_signed", *files]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2] or f"exit code {done.returncode}"
        raise PermanentError(
            f"no certificate can be made for the metrics ({cause}); give a --metrics-cert-dir"
        )
