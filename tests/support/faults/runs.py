"""The runs that the faults strike, and what each should give."""

import json
import sys
from dataclasses import dataclass

from support.bridge import NAME
from support.faults.account import IN_FLIGHT
from support.faults.deck import BRIDGE, CLAIM, LANES, S3
from support.faults.witness import ATTEMPT
from support.five_turns import SOURCE, TURNS, five_turns
from support.local import Project
from support.manifests import doubling, doubling_rows, manifest, served
from support.s3 import BUCKET
from support.shared import read_jsonl

# For a minute and a half at the witness's pace.
_ROWS = 900
_SHAPES = ("plain", "judged", "watched", "program")
_READ_FROM_S3 = """
import sys, botocore.session
client = botocore.session.get_session().create_client("s3")
sys.stdout.buffer.write(client.get_object(Bucket=sys.argv[1], Key=sys.argv[2])["Body"].read())
"""


@dataclass(frozen=True)
class Outcome:
    scores: list
    rows: list


@dataclass(frozen=True)
class Run:
    lane: str
    number: int

    @property
    def name(self):
        return f"{self.lane}-{self.number}"

    @property
    def shape(self):
        """Each lane begins with a quick one. One begins with the program, so that every hand strikes it."""
        if self.number == 0:
            return "program" if self.lane == CLAIM else "plain"
        return _SHAPES[(self.number + LANES.index(self.lane)) % len(_SHAPES)]


class Runs:
    def __init__(self, space, bridge, s3, image, urls):
        """`urls` are the witness's, for each lane."""
        self.started = []
        self._space, self._bridge, self._s3, self._image, self._urls = space, bridge, s3, image, urls
        space.write("quiz.jsonl", doubling_rows(_ROWS))
        space.write("turns.py", SOURCE)
        space.apply(s3.secret())
        (bridge.root / "turns.py").write_text(SOURCE)
        (bridge.root / "quiz.jsonl").write_text(doubling_rows(_ROWS))

    def start(self, lane):
        run = Run(lane, sum(other.lane == lane for other in self.started))
        spec = _spec(run.shape, self._urls[lane], headersFromEnv={ATTEMPT: ATTEMPT})
        # A kill is a failure, and uses one up.
        spec["runner"] = {"retry": 10}
        if lane == BRIDGE:
            spec["runner"] |= {"type": "Local", "bridge": NAME}
        else:
            job = {"fieldRef": {"fieldPath": "metadata.labels['batch.kubernetes.io/job-name']"}}
            spec["runner"]["pod"] = {"image": self._image, "env": [{"name": ATTEMPT, "valueFrom": job}]}
            spec["storage"] = {"claimName": self._space.claim}
        if lane == S3:
            spec["storage"] |= self._s3.storage(self._s3.secret()["metadata"]["name"])
        self._space.apply(manifest(run.name, **spec))
        self.started.append(run)
        return run

    def outcome(self, run, status):
        file = f"{status['directory']}/results/served/quiz.jsonl"
        if run.lane == S3:
            key = file.removeprefix(f"s3://{BUCKET}/")
            text = self._s3.run([sys.executable, "-c", _READ_FROM_S3, BUCKET, key])
            return Outcome(_scores(status), [json.loads(line) for line in text.splitlines()])
        root = self._bridge.root if run.lane == BRIDGE else self._space.root
        return Outcome(_scores(status), read_jsonl(root / file))


def undisturbed(shape, url, folder):
    """By `evalfleet run`, which shares no process and no file with the runs that were struck."""
    folder.mkdir()
    project = Project(folder)
    project.quiz(_ROWS)
    (folder / "turns.py").write_text(SOURCE)
    project.write(**_spec(shape, url))
    result = project.run()
    return Outcome(_scores(result.summary), result.rows())


def _spec(shape, url, **settings):
    def model(name):
        return served(url, name, concurrency=2 * IN_FLIGHT, **settings)

    spec = {
        "models": [model("served")],
        "datasets": [doubling()],
        "infer": {"partitioner": {"type": "NumWorker", "numWorker": 2}},
    }
    if shape == "judged":
        # Without a revision, the judge's address would be part of the version, and each lane has another.
        spec["judges"] = [served(url, "judge", concurrency=2 * IN_FLIGHT, revision="r1", **settings)]
        spec["datasets"] = [doubling(limit=_ROWS // 3, scorer={"type": "Judge", "judge": "judge"})]
    if shape == "program":
        spec["datasets"] = [five_turns(limit=_ROWS // TURNS)]
    if shape == "watched":
        spec["eval"] = {"task": "EvalWatch"}
    return spec


def _scores(document):
    fields = ("model", "dataset", "version", "metric", "value", "stderr", "rows")
    return [{name: score.get(name) for name in fields} for score in document["scores"]]
