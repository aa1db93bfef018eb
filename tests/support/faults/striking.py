"""The faults. Each gives a Strike if it hit something, and None if there was nothing to hit."""

import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

import psutil

from evalfleet.control import names
from support.cluster import Operator
from support.faults.account import Strike
from support.faults.api import BATCH, CORE, LEASES, OURS
from support.faults.deck import DELETE_FINISHED, DELETE_TASK, KILL_TASK, S3


@dataclass(frozen=True)
class Target:
    lane: str
    task: dict

    @property
    def attempt(self):
        metadata = self.task["metadata"]
        return names.attempt_name(metadata["name"], metadata["uid"], self.task["status"].get("attempt", 1))


class Striker:
    def __init__(self, api, operators_api, host, operator, bridge):
        self._api, self._operators_api = api, operators_api
        self._host, self._operator, self._bridge = host, operator, bridge
        self._bridge_due = None
        self._frozen = None
        self._upgrades = 0

    def strike(self, card, target):
        act = {
            KILL_TASK: self._kill_task,
            "delete a pod": self._delete_pod,
            "evict a pod": self._evict_pod,
            "delete a Job": self._delete_job,
            DELETE_TASK: self._delete_task,
            DELETE_FINISHED: self._delete_task,
            "kill both operators": self._kill_operators,
            "kill the leader": self._kill_leader,
            "delete the leader's pod": self._delete_leader,
            "freeze the leader beyond the Lease": self._freeze_leader,
            "kill the bridge": self._end_bridge,
            "stop the bridge": self._end_bridge,
            "freeze the API server briefly": self._freeze,
            "freeze the API server beyond the Lease": self._freeze,
            "helm upgrade": self._upgrade,
        }[card.kind]
        return act(card, target)

    def tend(self):
        """Ends the faults that last while others strike."""
        if self._frozen and time.monotonic() >= self._frozen[1]:
            self.close()
        if self._bridge_due is None:
            assert self._bridge.process.poll() is None, "the bridge has ended by itself"
        elif time.monotonic() >= self._bridge_due:
            self._bridge.start()
            self._bridge_due = None

    def close(self):
        if self._frozen:
            with suppress(psutil.NoSuchProcess):
                self._frozen[0].resume()
        self._frozen = None

    def _kill_task(self, card, target):
        if _kill(self._host.tasks().get(target.attempt)):
            return Strike(card.kind, target.attempt, time.monotonic(), target.attempt, target.lane == S3)
        return None

    def _delete_pod(self, card, target):
        pod = self._live_pod(target)
        return pod and _ending(card, target, lambda: self._api.delete(CORE, "pods", pod))

    def _evict_pod(self, card, target):
        def evict():
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod["name"]}}
            return self._api.call("POST", CORE, f"pods/{pod['name']}/eviction", json=eviction)

        pod = self._live_pod(target)
        return pod and _ending(card, target, evict)

    def _delete_job(self, card, target):
        pod = self._live_pod(target)
        job = pod and pod["ownerReferences"][0]
        return job and _ending(
            card, target, lambda: self._api.delete(BATCH, "jobs", job, foreground=card.foreground)
        )

    def _delete_task(self, card, target):
        task = target.task["metadata"]
        return _ending(
            card, target, lambda: self._api.delete(OURS, "evaltasks", task, foreground=card.foreground)
        )

    def _live_pod(self, target):
        for pod in self._api.list(
            CORE, "pods", labelSelector=f"batch.kubernetes.io/job-name={target.attempt}"
        ):
            if (
                pod["status"]["phase"] in ("Pending", "Running")
                and "deletionTimestamp" not in pod["metadata"]
            ):
                return pod["metadata"]
        return None

    def _kill_operators(self, card, _):
        operators = self._leader_first()
        if operators and all([_kill(process) for _, process in operators]):  # noqa: C419
            return Strike(card.kind, " and ".join(pod["name"] for pod, _ in operators), time.monotonic())
        return None

    def _kill_leader(self, card, _):
        operators = self._leader_first()
        if operators and _kill(operators[0][1]):
            return Strike(card.kind, operators[0][0]["name"], time.monotonic())
        return None

    def _delete_leader(self, card, _):
        operators = self._leader_first()
        if operators and self._operators_api.delete(CORE, "pods", operators[0][0]):
            return Strike(card.kind, operators[0][0]["name"], time.monotonic())
        return None

    def _freeze_leader(self, card, _):
        """A killed one is back before its Lease lapses. This one wakes to find another in its place."""
        if not (operators := self._leader_first()):
            return None
        (pod, process), at = operators[0], time.monotonic()
        process.suspend()
        self._frozen = (process, at + card.lasts)
        return Strike(card.kind, f"{pod['name']} for {card.lasts:.0f} s", at)

    def _leader_first(self):
        """The two operators' pods and processes; or nothing, unless both run and one of them leads."""
        if self._frozen:
            return None
        processes, api = self._host.operators(), self._operators_api
        pods = [pod["metadata"] for pod in api.list(CORE, "pods", labelSelector=self._operator.selector)]
        lease = api.call("GET", LEASES, f"leases/{self._operator.release}")["spec"]
        leader = lease.get("holderIdentity")
        if len(pods) != 2 or any("deletionTimestamp" in pod or pod["name"] not in processes for pod in pods):
            return None
        # A container that was started again has its forerunner's name.
        renewed = datetime.fromisoformat(lease["renewTime"]).timestamp()
        if leader not in processes or renewed < processes[leader].create_time() + 1:
            return None
        return [(pod, processes[pod["name"]]) for pod in sorted(pods, key=lambda pod: pod["name"] != leader)]

    def _end_bridge(self, card, _):
        if self._bridge_due is not None:
            return None
        at = time.monotonic()
        if card.kind == "kill the bridge":
            self._bridge.kill()
        # It checks the log, which the next start replaces.
        self._bridge.stop()
        self._bridge_due = at + card.lasts
        return Strike(card.kind, f"for {card.lasts:.0f} s", at)

    def _freeze(self, card, _):
        server, at = self._host.api_server(), time.monotonic()
        server.suspend()
        try:
            time.sleep(card.lasts)
        finally:
            server.resume()
        return Strike(card.kind, f"for {card.lasts:.0f} s", at)

    def _upgrade(self, card, _):
        """With a value that replaces the pods. The next faults do not wait for that."""
        self._upgrades += 1
        upgrade_to_two(self._operator, f"--set=progressReadsPerSecond={10 + self._upgrades}")
        return Strike(card.kind, f"number {self._upgrades}", time.monotonic())


def upgrade_to_two(operator, *helm_args):
    values = "--set=replicas=2,runLimits.allowRemoteCode=true"
    _Unawaited(operator.cluster, operator.images).install(values, *helm_args)


class _Unawaited(Operator):
    def wait_until_ready(self):
        pass


def _ending(card, target, act):
    at = time.monotonic()
    victim = None if card.kind == DELETE_FINISHED else target.attempt
    return Strike(card.kind, target.attempt, at, victim) if act() else None


def _kill(process):
    with suppress(psutil.NoSuchProcess):
        if process and process.status() != psutil.STATUS_ZOMBIE:
            process.kill()
            return True
    return False
