"""Builds a local run's board, shows it, and stores it for `evalfleet board`.

This happens in a thread, so that a blocked terminal or a slow disk does not hold up the controllers.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from evalfleet.commands import say
from evalfleet.commands.board.build import BoardMaker
from evalfleet.commands.board.display import Display, pause_after
from evalfleet.commands.board.view import Board, abandoned
from evalfleet.control.controllers.site import Site
from evalfleet.control.resources.memory import MemoryResources
from evalfleet_store.experiment import BOARD_FILE

_PROGRESS_SECONDS = 10


class Progress:
    """Shows the board on a terminal. Elsewhere it prints a line for each phase and for some progress."""

    def __init__(self, display: Display | None) -> None:
        self._display = display
        self._shown: object = None
        self._shown_at = 0.0

    def say(self, words: str) -> None:
        """Never call this at the same time as `show`, which the monitor's thread calls."""
        if self._display:
            self._display.erase()
        say(words)

    def show(self, board: Board) -> None:
        if self._display and self._display.redraws:
            self._display.update([board])
            return
        news = (board.phase, sum(row.kind == "trouble" for row in board.rows))
        if board.over or (news == self._shown and time.monotonic() - self._shown_at < _PROGRESS_SECONDS):
            return
        self._shown, self._shown_at = news, time.monotonic()
        progress = f" {board.requests.done}/{board.requests.total}" if board.requests else ""
        say(f"{board.phase}{progress}: {board.message or 'starting'}")


class Monitor:
    def __init__(self, resources: MemoryResources, site: Site, location: str, folder: Path) -> None:
        self._location = location
        self._resources = resources
        self._maker = BoardMaker(site)
        self._folder = folder

    @contextmanager
    def showing(self, show: Callable[[Board], None]) -> Iterator[None]:
        stop = threading.Event()

        def work() -> None:
            pause = 0.05
            while not stop.wait(pause):
                began = time.thread_time()
                board = self._board()
                self._store(board)
                # A closed terminal must not end the run.
                with suppress(OSError):
                    show(board)
                pause = pause_after(began)

        thread = threading.Thread(target=work, name="task state monitor", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def last_board(self) -> Board:
        """Call this after the controllers and the tasks have stopped."""
        board = self._board()
        if not board.over:
            board = abandoned(board, "interrupted", "the run was interrupted; --reuse goes on from there")
        self._store(board)
        return board

    def _board(self) -> Board:
        run, tasks = self._resources.current, self._resources.tasks(self._resources.key)
        board = self._maker.board(run, tasks, datetime.now(UTC))
        return board.model_copy(update={"directory": self._location})

    def _store(self, board: Board) -> None:
        # The file is not synced: it is written twice a second, and losing it loses no work.
        draft = self._folder / f".{BOARD_FILE}.tmp"
        with suppress(OSError):
            draft.write_text(board.model_dump_json(exclude_none=True), encoding="utf-8")
            draft.replace(self._folder / BOARD_FILE)
