"""Which faults strike, where and in what order. All of it follows from the seed."""

from dataclasses import dataclass

CLAIM, S3, BRIDGE = LANES = ("claim", "s3", "bridge")
STAGES = ("Plan", "Infer", "Eval", "Summarize")
# An inference task that has answers and waits for more. `Infer` is also one that is still starting.
ASKING = "asking"

KILL_TASK, DELETE_TASK, DELETE_FINISHED = "kill a task", "delete an EvalTask", "delete a finished EvalTask"
ON_PODS = ("delete a pod", "evict a pod", "delete a Job")
# Each with the range of seconds that it lasts. The operator's Lease is of 15, and a request's patience 30.
ON_CONTROLLERS = {
    "kill both operators": (0, 0),
    "kill the leader": (0, 0),
    "delete the leader's pod": (0, 0),
    "freeze the leader beyond the Lease": (20, 30),
    "kill the bridge": (0, 16),
    "stop the bridge": (0, 16),
    "freeze the API server briefly": (2, 8),
    "freeze the API server beyond the Lease": (17, 40),
    "helm upgrade": (0, 0),
}
KINDS = (KILL_TASK, *ON_PODS, DELETE_TASK, DELETE_FINISHED, *ON_CONTROLLERS)


@dataclass(frozen=True, eq=False)
class Card:
    kind: str
    # It strikes when one of these lanes has a task at this moment.
    moment: str
    lanes: tuple[str, ...]
    # The seconds since the last fault.
    pause: float
    lasts: float
    foreground: bool

    @property
    def is_fleeting(self):
        """Its moment comes once in a run, so it strikes then and not in its turn."""
        return self.moment not in (ASKING, "Infer") or self.kind == DELETE_FINISHED


def deal(random, *, first):
    """Every kind and every stage. The first hand is the quickest that has those."""

    def card(kind, moment, lanes=LANES):
        least, most = ON_CONTROLLERS.get(kind, (0, 0))
        lasts = random.uniform(least, min(most, least + 2) if first else most)
        lanes = (BRIDGE,) if "bridge" in kind else lanes
        lanes = tuple(lane for lane in lanes if lane != BRIDGE or kind not in ON_PODS)
        if not first:
            lanes = (random.choice(lanes),)
        return Card(kind, moment, lanes, random.uniform(0, 1 if first else 3), lasts, random.random() < 0.3)

    def any_moment():
        return ASKING if first or random.random() < 0.6 else random.choice(STAGES)

    hand = [card(KILL_TASK, ASKING, (lane,)) for lane in LANES]
    hand += [card(kind, ASKING, (random.choice((CLAIM, S3)),)) for kind in (*ON_PODS, DELETE_TASK)]
    hand += [card(DELETE_TASK, ASKING, (BRIDGE,))]
    hand += [card(random.choice((KILL_TASK, DELETE_TASK, *ON_PODS)), stage) for stage in STAGES]
    # A run ends with its Summarize task.
    hand += [card(DELETE_FINISHED, stage) for stage in STAGES[:-1]]
    hand += [card(kind, any_moment()) for kind in ON_CONTROLLERS]
    random.shuffle(hand)
    return hand
