"""`evalfleet board`."""

import argparse
import sys

from evalfleet.commands.board.display import Display
from evalfleet.commands.board.watching import watch
from evalfleet.commands.cli import Exit
from evalfleet.commands.experiments.boards import load_board
from evalfleet.commands.experiments.locations import find_directory, open_location


def main(arguments: argparse.Namespace) -> Exit:
    directory = find_directory(open_location(arguments.directory))
    with Display(sys.stdout, arguments.output) as display:
        if arguments.watch:
            watch(lambda: [load_board(directory)], display, until_over=True)
        else:
            display.finish([load_board(directory)])
    return Exit.COMPLETE
