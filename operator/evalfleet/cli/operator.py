"""`evalfleet operator`."""

import argparse
import asyncio

from evalfleet.cli import Exit, start_logging
from evalfleet.cluster.operator import Options, run_operator
from evalfleet.metrics.server import listen
from evalfleet.runners.jobs import TaskImage


def main(arguments: argparse.Namespace) -> Exit:
    start_logging(arguments.log_level)
    options = Options(
        image=TaskImage(arguments.task_image, arguments.task_image_pull_policy),
        kubeconfig=arguments.kubeconfig,
        context=arguments.context,
        health_port=arguments.health_port,
        metrics_listener=listen(*arguments.metrics_port) if arguments.metrics_port else None,
        progress_reads_per_second=arguments.progress_reads_per_second,
    )
    asyncio.run(run_operator(options))
    return Exit.COMPLETE
