"""EvalWatch: one task that grades each dataset as its inference completes."""

import logging
import time

from evalfleet_api.states import record_interval
from evalfleet_api.text import duration
from evalfleet_store import watch_files
from evalfleet_task.tasks.evaluate import EvalTask

log = logging.getLogger(__name__)


class EvalWatchTask(EvalTask):
    """It cannot tell dead inference from one that waits for GPUs, so it leaves the rest to Eval tasks."""

    def _run(self) -> None:
        storage, plan = self._experiment.storage, self._plan
        own_log = self._open_log("eval/watch")
        waiting = {}
        for (model, dataset), name in self.file.pairs.items():
            pair = plan.pair(model, dataset)
            progress = self.state_collector.dataset(name)
            progress.total = pair.rows * pair.repeats
            report = plan.report_of(pair)
            if report.scored:
                progress.done = progress.total
                progress.end("finish")
            else:
                waiting[name] = pair, report.pending_rows

        began = time.monotonic()
        beat, heard_at = None, began
        while True:
            self._log.use(own_log)
            self.state_collector.update_task_state("watching")
            if (latest := watch_files.last_beat(storage, self.file.plan)) != beat:
                beat, heard_at = latest, time.monotonic()
            silence = time.monotonic() - heard_at
            settled = watch_files.settled_rows(storage, self.file.plan)
            ready = [name for name, (pair, rows) in waiting.items() if settled.get(pair.pair, 0) >= rows]
            for name in ready:
                pair, _ = waiting.pop(name)
                self._grade(pair, name)
            if not waiting:
                return
            if not ready and silence > plan.spec.heartbeat_timeout:
                left = ", ".join(waiting)
                log.warning("No sign of inference for %s. Eval tasks will grade %s", duration(silence), left)
                return
            # Poll less often in a long run, since an object store charges for each request.
            pause = record_interval(time.monotonic() - began)
            time.sleep(0 if ready else min(pause, plan.spec.heartbeat_timeout / 10))
