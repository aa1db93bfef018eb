"""The values of headers, in a job that a scheduler starts."""

import pytest

from support.manifests import doubling, served

pytestmark = pytest.mark.slow


def test_they_reach_the_endpoint_and_stay_in_no_file(login_node):
    place, value = login_node("RJOB"), "it's $(sesame)"
    place.start(models=[served(place.endpoint.url, headers={"X-Auth": value})], datasets=[doubling(limit=4)])
    assert list(place.values().values()) == [75]
    assert [headers["X-Auth"] for headers in place.endpoint.headers] == [value] * 4
    assert [
        path for path in place.directory.rglob("*") if path.is_file() and b"sesame" in path.read_bytes()
    ] == []
