"""What Plan found for an `lmEval` dataset: `configs/<plan>/lm-eval/<digest>.json`.

With it Eval builds the same tasks without an index or their data, and an export needs no harness.
"""

from typing import Any, Literal

from evalfleet_api.hashing import digest
from evalfleet_api.schema import Record


class IndexEntry(Record):
    """A name in the harness's index."""

    kind: Literal["TASK", "PY_TASK", "GROUP", "TAG"]
    # From the harness's folder of tasks, or for a user's file from the run's root. A tag has none.
    file: str | None = None
    is_users: bool = False
    # A tag's tasks.
    members: list[str] = []  # noqa: RUF012


class HarnessTask(Record):
    name: str
    output_type: str
    # As the harness's results file has them under `configs`, `versions` and `higher_is_better`.
    config: dict[str, Any]
    version: Any = None
    higher_is_better: dict[str, bool | None]
    # The rows that are scored, and those that the task has.
    rows: int
    whole_rows: int
    # The harness reads a task's columns and its first row to learn the task's form.
    columns: list[str]
    first_row: str


class HarnessGroup(Record):
    name: str
    alias: str | None = None
    version: str
    # Tasks and groups.
    children: list[str]
    aggregates: bool


class HarnessRecord(Record):
    format_version: Literal[1] = 1
    harness_version: str
    # The names that the manifest's `task` stands for, and the part of the index that they need.
    names: list[str]
    index: dict[str, IndexEntry]
    # A hash of the tasks' and groups' settings.
    definition: str
    # The hash of each of the user's Python files, by its path from the run's root.
    code: dict[str, str]
    # The packages that the tasks' code imports.
    imports: list[str]
    # Python's, NumPy's and that of the examples.
    seeds: list[int]
    # Whether grading depends on what loading the data leaves behind, so that Eval must load it too.
    needs_data: bool
    tasks: list[HarnessTask]
    groups: list[HarnessGroup]

    @property
    def digest(self) -> str:
        return digest(self.dump())

    @property
    def whole(self) -> str | None:
        """The task or group whose scores are the dataset's. A tag or a pattern has none."""
        known = {item.name for item in self.tasks} | {item.name for item in self.groups}
        return self.names[0] if len(self.names) == 1 and self.names[0] in known else None

    @property
    def has_whole_score(self) -> bool:
        return self.whole is not None and all(one.aggregates for one in self.groups if one.name == self.whole)

    def subset_of(self, name: str) -> str | None:
        return None if name == self.whole else name


def record_file(record_digest: str) -> str:
    """From a plan's folder."""
    return f"lm-eval/{record_digest}.json"
