"""Authorises scrapes of /metrics with a TokenReview and a SubjectAccessReview."""

import asyncio
import hashlib
import time
from collections.abc import Callable
from http import HTTPStatus

from evalfleet.control.cluster.api import Api, Body, Kind

_TOKEN_REVIEWS = Kind("authentication.k8s.io", "v1", "tokenreviews")
_ACCESS_REVIEWS = Kind("authorization.k8s.io", "v1", "subjectaccessreviews")
# A revoked permission keeps working for at most this long.
_REMEMBERED_SECONDS = 60
_PATIENCE_SECONDS = 10


class MetricsAuth:
    def __init__(self, api: Api, clock: Callable[[], float] = time.monotonic) -> None:
        """`api` must not be shared, or a scrape would queue behind the controllers' calls."""
        self._api = api
        self._clock = clock
        # When each token's hash was allowed. Refusals are not cached, since anyone can make up tokens.
        self._allowed: dict[bytes, float] = {}
        # Without the lock, anonymous callers could use up the operator's share of the API server.
        self._one_at_a_time = asyncio.Lock()

    async def __call__(self, token: str) -> HTTPStatus:
        key, oldest = hashlib.sha256(token.encode()).digest(), self._clock() - _REMEMBERED_SECONDS
        self._allowed = {known: at for known, at in self._allowed.items() if at > oldest}
        if key in self._allowed:
            return HTTPStatus.OK
        async with asyncio.timeout(_PATIENCE_SECONDS), self._one_at_a_time:
            verdict = await self._review(token)
        if verdict == HTTPStatus.OK:
            self._allowed[key] = self._clock()
        return verdict

    async def _review(self, token: str) -> HTTPStatus:
        found = await self._ask(_TOKEN_REVIEWS, "TokenReview", {"token": token})
        if not found.get("authenticated"):
            return HTTPStatus.UNAUTHORIZED
        user = found["user"]
        question = {field: user[field] for field in ("uid", "groups", "extra") if field in user} | {
            "user": user["username"],
            "nonResourceAttributes": {"verb": "get", "path": "/metrics"},
        }
        found = await self._ask(_ACCESS_REVIEWS, "SubjectAccessReview", question)
        return HTTPStatus.OK if found.get("allowed") else HTTPStatus.FORBIDDEN

    async def _ask(self, kind: Kind, name: str, spec: Body) -> Body:
        body = {"apiVersion": f"{kind.group}/{kind.version}", "kind": name, "spec": spec}
        status: Body = (await self._api.create(kind, "", body)).get("status", {})
        return status
