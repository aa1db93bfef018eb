"""`evalfleet bridge`."""

import argparse
import asyncio

from evalfleet.bridge.config import read_config
from evalfleet.bridge.service import run_bridge
from evalfleet.cli import Exit
from evalfleet.logs import start_logging
from evalfleet.metrics.server import listen


def main(arguments: argparse.Namespace) -> Exit:
    start_logging(arguments.log_level, arguments.log_format)
    config = read_config(arguments.config)
    host, port = arguments.metrics_port or (None, None)
    asyncio.run(run_bridge(config, None if port is None else listen(host or "127.0.0.1", port)))
    return Exit.COMPLETE
