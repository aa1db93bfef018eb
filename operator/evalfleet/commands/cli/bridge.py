"""`evalfleet bridge`."""

import argparse
import asyncio

from evalfleet.commands.cli.metrics_port import open_port
from evalfleet.control.bridge.config import read_config
from evalfleet.control.bridge.service import run_bridge
from evalfleet.control.logs import start_logging


def main(arguments: argparse.Namespace) -> None:
    start_logging(arguments.log_level, arguments.log_format)
    config = read_config(arguments.config)
    port = open_port(arguments) if arguments.metrics_port else None
    asyncio.run(run_bridge(config, port))
