import os
from pathlib import Path

import pytest

CLUSTER_TESTS = Path(__file__).parent / "cluster"


def pytest_configure():
    # A client that is given no kubeconfig must find none, rather than the developer's own cluster.
    os.environ["KUBECONFIG"] = os.devnull
    os.environ.pop("KUBERNETES_SERVICE_HOST", None)


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(CLUSTER_TESTS):
            item.add_marker(pytest.mark.cluster)
            # Whichever test comes first would be charged for the images. The fixtures have their own limits.
            if not item.get_closest_marker("timeout"):
                item.add_marker(pytest.mark.timeout(func_only=True, timeout=900))
    # The cluster's tests run last, so that its images are built while the others run.
    items.sort(key=lambda item: item.path.is_relative_to(CLUSTER_TESTS))
