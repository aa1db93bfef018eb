"""Which repeated requests the faults excuse."""

from collections import defaultdict
from dataclasses import dataclass, field

# Of one task: the models' concurrency, shared by two.
IN_FLIGHT = 2
# A task sends its answers to S3 every two seconds, and sending takes time too.
S3_SECONDS = 4


@dataclass(frozen=True)
class Strike:
    kind: str
    target: str
    at: float
    # The attempt that it ends. Any other fault must cost nothing.
    victim: str | None = None
    # Its victim got no chance to send what it had gathered.
    loses_unsent: bool = False


@dataclass
class Account:
    repeated: int = 0
    bound: int = 0
    complaints: list[str] = field(default_factory=list)


def account_for(asks, strikes):
    by_attempt, by_question = defaultdict(list), defaultdict(list)
    for ask in asks:
        by_attempt[ask.attempt].append(ask)
        by_question[ask.run, ask.question].append(ask)

    account, in_flight, unsent = Account(), set(), set()
    for strike in strikes:
        own = by_attempt.get(strike.victim, [])
        answered = sorted(
            (ask for ask in own if ask.answered_at <= strike.at), key=lambda ask: ask.answered_at
        )
        # An answer that has left the endpoint may still be on its way to the store.
        open_ = {ask for ask in own if ask.answered_at > strike.at} | set(answered[-IN_FLIGHT:])
        recent = {ask for ask in answered if strike.loses_unsent and ask.answered_at > strike.at - S3_SECONDS}
        in_flight |= open_ - recent
        unsent |= recent
        account.bound += min(IN_FLIGHT, len(open_ - recent)) + len(recent)

    lost, unexcused = defaultdict(list), defaultdict(list)
    for same in by_question.values():
        # One of them counts. The others were in vain, and each needs an excuse.
        for ask in sorted(same, key=lambda ask: (ask not in unsent, ask not in in_flight))[:-1]:
            account.repeated += 1
            if ask not in unsent:
                (lost if ask in in_flight else unexcused)[ask.attempt].append(ask.question[:40])
    for attempt, questions in unexcused.items():
        account.complaints.append(f"{attempt}: {len(questions)} not in flight at a fault, as {questions[:3]}")
    for attempt, questions in lost.items():
        if len(questions) > IN_FLIGHT:
            account.complaints.append(f"{attempt}: {len(questions)} after its fault, as {questions[:3]}")
    return account
