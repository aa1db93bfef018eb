"""The four tasks, run one after another in this process."""

from contextlib import suppress

from evalfleet_api.errors import PermanentError
from evalfleet_api.work import Shard, TaskFile
from evalfleet_task.tasks import EvalTask, InferTask, PlanTask, SummarizeTask
from support.manifests import doubling, served
from support.shared import read_jsonl


class Stages:
    """One experiment in a folder. Each `plan` begins another launch in it."""

    def __init__(self, root, experiment="trial", work_dir="outputs", s3=None):
        self.root = root
        self.work_dir = work_dir
        self.s3 = s3
        self.experiment = experiment
        self.launches = len(list(self.directory.glob("configs/plan-*")))
        self.report = None

    @property
    def directory(self):
        return self.root / "outputs" / self.experiment

    def file(self, stage, **fields):
        return TaskFile(
            stage=stage,
            run="run",
            plan=f"plan-{self.launches}",
            work_dir=self.work_dir,
            s3=self.s3,
            experiment=self.experiment,
            root=str(self.root),
            **fields,
        )

    def plan(self, **spec):
        self.launches += 1
        self.report = PlanTask(self.file("Plan", manifest=spec)).run()
        return self.report

    def infer(self, model, dataset, start=0, end=None, round=1, report=None):
        shards = [Shard(dataset=dataset, start=start, end=end)]
        pairs = (report or self.report).pairs if report or self.report else []
        others = [
            name
            for pair in pairs
            if (pair.model, pair.dataset) == (model, dataset)
            for name in pair.also_asks
        ]
        file = self.file("Infer", model=model, shards=shards, round=round, also_asks=dict.fromkeys(others, 1))
        InferTask(file).run()

    def later_rounds(self):
        """Plan and Infer, for as long as answers lead to further requests. Gives each round's report."""
        reports = [self.report]
        while any(pair.continues for pair in reports[-1].pairs):
            reports.append(PlanTask(self.file("Plan", round=len(reports) + 1)).run())
            for pair in reports[-1].pairs:
                if pair.pending_rows:
                    with suppress(PermanentError):
                        self.infer(pair.model, pair.dataset, round=len(reports), report=reports[-1])
        return reports[1:]

    def grade(self):
        self.rounds = self.later_rounds()
        for pair in self.report.pairs:
            EvalTask(self.file("Eval", model=pair.model, shards=[Shard(dataset=pair.dataset)])).run()

    def summarize(self):
        return SummarizeTask(self.file("Summarize")).run().summary

    def run(self, **spec):
        for pair in self.plan(**spec).pairs:
            if pair.pending_rows:
                self.infer(pair.model, pair.dataset)
        self.grade()
        return self.summarize()

    def rows(self, model="served", dataset="quiz"):
        return read_jsonl(self.directory / "results" / model / f"{dataset}.jsonl")

    def segments(self):
        return sorted(self.directory.glob("predictions/*/*/*.jsonl"))


def again(stages, endpoint, model=None, dataset=None, **spec):
    """Runs with some changes, and gives the requests that it cost and why."""
    endpoint.requests.clear()
    models = [served(endpoint.url, **{"revision": "r1", "model": "weights"} | (model or {}))]
    summary = stages.run(models=models, datasets=[doubling(**dataset or {})], **spec)
    assert summary.complete
    return len(endpoint.requests), stages.report.pairs[0].pending_because
