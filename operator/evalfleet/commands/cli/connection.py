"""The flags that are passed on to kubectl unchanged."""

import argparse

CONNECTION_FLAGS = {
    "--kubeconfig": ("FILE", "the kubeconfig file to use"),
    "--context": ("NAME", "the kubeconfig's context to use"),
    "--cluster": ("NAME", "the kubeconfig's cluster to use"),
    "--user": ("NAME", "the kubeconfig's user to use"),
    "--as": ("NAME", "the user to impersonate"),
    "--request-timeout": ("DURATION", "how long to wait for the server, such as 10s"),
}


def add_connection_flags(parser: argparse.ArgumentParser) -> None:
    for flag, (value, words) in CONNECTION_FLAGS.items():
        parser.add_argument(flag, dest=flag, metavar=value, help=words)


def connection_flags(arguments: argparse.Namespace) -> list[str]:
    values = vars(arguments)
    return [f"{flag}={values[flag]}" for flag in CONNECTION_FLAGS if values[flag] is not None]
