"""As much of the Hugging Face Hub as serves the dataset org/quiz, on loopback."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

REPO = "org/quiz"


class DatasetHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits, self.branches, self.requests = {}, {}, []
        # A status and the Hub's error code: for every request, or for those of files.
        self.fault = self.file_fault = None

    def commit(self, files, branch="main"):
        commit = hashlib.sha1(repr(files).encode()).hexdigest()
        self.commits[commit], self.branches[branch] = files, commit
        return commit

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, path):
        """A status, headers and a body."""
        self.requests.append(path)
        is_api = path.startswith("/api/")
        if fault := self.fault or (not is_api and self.file_fault):
            return _error(*fault)
        _, known, rest = path.partition(f"/datasets/{REPO}/")
        if not known:
            return _error(401, "RepoNotFound")
        kind, revision, *name = rest.split("/", 2)
        commit = self.branches.get(unquote(revision), revision)
        if (files := self.commits.get(commit)) is None:
            return _error(404, "RevisionNotFound")
        if kind == "resolve":
            content = files[unquote(name[0])]
            return 200, {"X-Repo-Commit": commit, "ETag": f'"{_blob(content)}"'}, content
        tree = [{"type": "file", "path": n, "size": len(c), "oid": _blob(c)} for n, c in files.items()]
        info = {"id": REPO, "sha": commit, "siblings": [{"rfilename": name} for name in files]}
        return 200, {}, json.dumps(tree if kind == "tree" else info).encode()


def _error(status, code):
    return status, {"X-Error-Code": code}, b"{}"


def _blob(content):
    return hashlib.sha1(content).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, headers, body = self.server.answer(urlsplit(self.path).path)
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass
