"""Reads and builds Lease objects, for leader election and for bridges."""

from datetime import UTC, datetime

from evalfleet.control.cluster.api import Body


def holder_of(lease: Body) -> str | None:
    return lease.get("spec", {}).get("holderIdentity") or None


def held(metadata: Body, holder: str | None, seconds: int) -> Body:
    """A Lease that was renewed just now. With no holder, the Lease is free."""
    renewed = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
    return {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": metadata,
        "spec": {"holderIdentity": holder, "leaseDurationSeconds": seconds, "renewTime": renewed},
    }
