"""The `--watch` loop, for boards from any source."""

import time
from collections.abc import Callable, Sequence

from evalfleet.commands.board.display import Display
from evalfleet.commands.board.view import Board

_REDRAW_SECONDS = 0.5
# If updates are printed instead of redrawn, mere progress is printed only this often.
_REPRINT_SECONDS = 30
# Drawing thousands of rows may take this share of a core.
_SHARE = 0.1


def pause_after(began: float) -> float:
    """The pause after a redraw that began at this `time.thread_time()`."""
    return max(_REDRAW_SECONDS, (time.thread_time() - began) / _SHARE)


def watch(look: Callable[[], Sequence[Board]], display: Display, *, until_over: bool) -> None:
    """Returns on Ctrl-C or, with `until_over`, when the runs have ended."""
    boards: Sequence[Board] = []
    printed: tuple[object, float] = (None, 0.0)
    try:
        while True:
            began = time.thread_time()
            boards = look()
            if until_over and all(board.over for board in boards):
                display.finish(boards)
                return
            news = [
                (board.name, board.phase, board.stale_since, [row.status for row in board.rows])
                for board in boards
            ]
            moving = not all(board.over for board in boards)
            if display.redraws:
                display.update(boards)
            elif news != printed[0] or (moving and time.monotonic() - printed[1] > _REPRINT_SECONDS):
                display.finish(boards)
                printed = (news, time.monotonic())
            time.sleep(pause_after(began))
    except KeyboardInterrupt:
        if display.redraws and boards:
            display.finish(boards)
