"""The model of the fault run: it answers slowly, and records which attempt asked what."""

import ctypes
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from support.endpoint import Endpoint, question_of
from support.judging import model_or_judge

# Each task sends this variable as a header, with its attempt's name.
ATTEMPT = "ATTEMPT"
_ANSWER_SECONDS = 0.4


@dataclass(eq=False)
class Ask:
    attempt: str
    question: str
    answered_at: float = math.inf

    @property
    def run(self):
        return self.attempt.partition("-infer-")[0]


class Witness:
    def __init__(self):
        self.asks = []
        # While this is set, answers come at once.
        self.hurry = threading.Event()

    def endpoint(self, network_of=None):
        """On loopback, or else in the network of a process, such as a rig's."""
        if network_of is None:
            return _Witnessed(self, "127.0.0.1")

        def inside():
            with Path(f"/proc/{network_of}/ns/net").open() as network:
                assert ctypes.CDLL(None).setns(network.fileno(), 0) == 0
            return _Witnessed(self, "0.0.0.0")

        # A socket stays in the network of the thread that made it.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(inside).result()

    def is_asking(self, attempt):
        """It has answers to lose, and waits for more."""
        own = [ask.answered_at < math.inf for ask in self.asks[-500:] if ask.attempt == attempt]
        return any(own) and not all(own)


class _Witnessed(Endpoint):
    def __init__(self, witness, host):
        super().__init__(model_or_judge, (host, 0))
        self._witness = witness

    def respond(self, body, headers):
        ask = Ask(headers[ATTEMPT], f"{body['model']} {question_of(body)}")
        self._witness.asks.append(ask)
        self._witness.hurry.wait(_ANSWER_SECONDS)
        reply = super().respond(body, headers)
        ask.answered_at = time.monotonic()
        return reply
