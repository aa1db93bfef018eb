"""`evalfleet operator`."""

import argparse
import asyncio
import secrets
import socket

from evalfleet.control.logs import start_logging
from evalfleet.control.manifest import read_settings
from evalfleet.control.monitoring.server import listen
from evalfleet.control.operator.leader_election import LeaseLock
from evalfleet.control.operator.service import Options, run_operator
from evalfleet.control.policy import Policy
from evalfleet.control.runners.kubernetes.jobs import TaskImage


def main(arguments: argparse.Namespace) -> None:
    start_logging(arguments.log_level, arguments.log_format)
    identity = arguments.identity or f"{socket.gethostname()}-{secrets.token_hex(4)}"
    options = Options(
        image=TaskImage(arguments.task_image, arguments.task_image_pull_policy),
        policy=read_settings(arguments.policy, Policy) if arguments.policy else Policy(),
        namespaces=list(dict.fromkeys(arguments.namespace)),
        lock=LeaseLock(arguments.lease[0], arguments.lease[1], identity) if arguments.lease else None,
        kubeconfig=arguments.kubeconfig,
        context=arguments.context,
        health_port=arguments.health_port,
        metrics_listener=listen(*arguments.metrics_port) if arguments.metrics_port else None,
        metrics_token_file=arguments.metrics_token_file,
        metrics_cert_dir=arguments.metrics_cert_dir,
        progress_reads_per_second=arguments.progress_reads_per_second,
    )
    asyncio.run(run_operator(options))
