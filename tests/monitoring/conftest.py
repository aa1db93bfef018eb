import pytest
from prometheus_client.parser import text_string_to_metric_families

from evalfleet.control.controllers.queue import WorkQueue
from evalfleet.control.monitoring.collector import Metrics
from support.world import World


class Scrape:
    def __init__(self, metrics):
        self.text = metrics.render().decode()
        self.families = list(text_string_to_metric_families(self.text))
        self.samples = [sample for family in self.families for sample in family.samples]

    def __call__(self, name, **labels):
        """The value of the one series that has these labels."""
        (sample,) = self.matching(name, **labels)
        return sample.value

    def by(self, label, name, **labels):
        """The values that are not zero."""
        return {item.labels[label]: item.value for item in self.matching(name, **labels) if item.value}

    def matching(self, name, **labels):
        named = (sample for sample in self.samples if sample.name == f"evalfleet_{name}")
        return [sample for sample in named if labels.items() <= sample.labels.items()]


class MeasuredWorld(World):
    def restart(self):
        plain, self.queue = self.resources, WorkQueue()
        self.metrics = Metrics(
            plain, self.queue, lambda: [plain.current], component="operator", clock=lambda: self.now
        )
        super().restart()

    async def settle(self):
        await super().settle()
        self.queue.on_pass(self.resources.key, 0, "ok")
        return self

    def scrape(self):
        return Scrape(self.metrics)


@pytest.fixture
def measured():
    """Makes a World whose writes are counted."""
    return MeasuredWorld


@pytest.fixture
def scrape():
    return Scrape
