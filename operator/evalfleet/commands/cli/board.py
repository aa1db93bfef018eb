"""`evalfleet board`."""

import argparse

from evalfleet.commands.board.display import show
from evalfleet.commands.experiments.boards import load_board
from evalfleet.commands.experiments.locations import find_directory, open_location


def main(arguments: argparse.Namespace) -> None:
    directory = find_directory(open_location(arguments.directory))
    show(lambda: [load_board(directory)], arguments.output, watch=arguments.watch, until_over=True)
