"""Opens the metrics port of a local run or a bridge, by default on loopback."""

import argparse

from evalfleet.control.monitoring.access import Port, guarded
from evalfleet.control.monitoring.server import listen


def open_port(arguments: argparse.Namespace) -> Port:
    host, number = arguments.metrics_port
    listener = listen(host or "127.0.0.1", number)
    return guarded(listener, arguments.metrics_token_file, arguments.metrics_cert_dir)
