"""Experiments on a dataset with subsets, whose model is wrong where the test says."""

import re

from support.endpoint import question_of, refusal
from support.manifests import doubling, served
from support.shared import write_jsonl
from support.stages import Stages

# With the numbers 0 to 3, 4 to 9, and 10 to 19.
SUBSETS = ["small"] * 4 + ["medium"] * 6 + ["large"] * 10


class Nights:
    def __init__(self, root, endpoint):
        self.root = root
        self.endpoint = endpoint
        self.work_dir = root / "outputs"
        self.write(SUBSETS)

    def write(self, subsets):
        rows = [{"number": number, "twice": 2 * number, "size": size} for number, size in enumerate(subsets)]
        write_jsonl(self.root / "quiz.jsonl", rows)

    def spec(self, models=("served",), dataset=None, revision=None, **spec):
        return {
            "models": [served(self.endpoint.url, name, retries=0, revision=revision) for name in models],
            "datasets": [doubling(**{"subsetFrom": "size"} | (dataset or {}))],
        } | spec

    def run(self, experiment, wrong=(), refused=(), **spec):
        """Gives the summary. `wrong` may hold a model's name with a number, for that model alone."""

        def script(body):
            number = int(re.findall(r"\d+", question_of(body))[-1])
            if number in refused:
                return refusal(400, "The maximum context length is exceeded")
            return str(2 * number + (number in wrong or (body["model"], number) in wrong))

        self.endpoint.script = script
        return Stages(self.root, experiment).run(**self.spec(**spec))

    def plan(self, experiment, **spec):
        return Stages(self.root, experiment).plan(**self.spec(**spec))

    def summary_file(self, experiment, ending):
        return max((self.work_dir / experiment).glob(f"summary/*.{ending}"))
