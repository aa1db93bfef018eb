"""The API server without kubectl, which takes too long to start for a task that lives two seconds."""

import requests
import yaml

OURS = "/apis/evalfleet.dev/v1alpha1"
CORE, BATCH, LEASES = "/api/v1", "/apis/batch/v1", "/apis/coordination.k8s.io/v1"


class Api:
    def __init__(self, rig, namespace):
        config = yaml.safe_load(rig.kubeconfig.read_text())
        self._server, self._namespace = config["clusters"][0]["cluster"]["server"], namespace
        self._session = requests.Session()
        self._session.trust_env = False
        self._session.verify = str(rig.state / "api.crt")
        self._session.headers["Authorization"] = f"Bearer {config['users'][0]['user']['token']}"

    def list(self, group, plural, **selectors):
        return self.call("GET", group, plural, params=selectors)["items"]

    def delete(self, group, plural, metadata, *, foreground=False):
        """Whether that very object was there."""
        options = {
            "preconditions": {"uid": metadata["uid"]},
            "propagationPolicy": "Foreground" if foreground else "Background",
        }
        return self.call("DELETE", group, f"{plural}/{metadata['name']}", json=options) is not None

    def call(self, method, group, path, **options):
        """None if the object is gone."""
        url = f"{self._server}{group}/namespaces/{self._namespace}/{path}"
        response = self._session.request(method, url, timeout=120, **options)
        if response.status_code in (404, 409):
            return None
        assert response.ok, response.text
        return response.json()

    def close(self):
        self._session.close()
