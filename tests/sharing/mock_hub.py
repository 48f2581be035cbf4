"""Enough of the Hugging Face Hub's API, on loopback, for its own client to push and fetch."""

import base64
import hashlib
import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field

from flask import Flask, Response, abort, request
from werkzeug.serving import make_server

TOKEN = "hf_aTokenThatMayWrite"


@dataclass
class Repository:
    private: bool
    #: The files by name, for each commit by its hash, the oldest first.
    commits: dict = field(default_factory=dict)
    #: By the name of a route's function, such as commit, the status with which it is refused.
    refusals: dict = field(default_factory=dict)

    @property
    def head(self):
        return list(self.commits)[-1]

    @property
    def files(self):
        return self.commits[self.head]

    def commit(self, files):
        self.commits[hashlib.sha1(repr((len(self.commits), files)).encode()).hexdigest()] = files
        return self


def refuse(status, code="", message="Refused"):
    headers = {"X-Error-Code": code, "X-Error-Message": message}
    abort(Response(json.dumps({"error": message}), status, headers, mimetype="application/json"))


def application(repositories):
    app, large = Flask("hub"), {}

    def is_known():
        return request.headers.get("Authorization") == f"Bearer {TOKEN}"

    def find(user, name, revision="main"):
        repository = repositories.get(f"{user}/{name}")
        if repository is None or (repository.private and not is_known()):
            refuse(401, "RepoNotFound")
        if status := repository.refusals.get(request.endpoint):
            refuse(status)
        commit = repository.head if revision == "main" else revision
        if commit not in repository.commits:
            refuse(404, "RevisionNotFound")
        return repository, commit, repository.commits[commit]

    @app.post("/api/repos/create")
    def create():
        if not is_known():
            refuse(401, message="Invalid credentials in Authorization header")
        name = f"{request.json['organization']}/{request.json['name']}"
        is_new = name not in repositories
        private = request.json.get("private") or request.json.get("visibility") == "private"
        repositories.setdefault(name, Repository(private).commit({".gitattributes": b""}))
        return {"url": request.host_url + name}, 200 if is_new else 409

    @app.get("/api/models/<user>/<name>")
    @app.get("/api/models/<user>/<name>/revision/<revision>")
    def info(user, name, revision="main"):
        repository, commit, files = find(user, name, revision)
        siblings = [{"rfilename": path} for path in files]
        return {"id": f"{user}/{name}", "sha": commit, "private": repository.private, "siblings": siblings}

    @app.get("/api/models/<user>/<name>/tree/<revision>")
    def tree(user, name, revision):
        return [
            {"type": "file", "path": path, "size": len(content), "oid": hashlib.sha1(content).hexdigest()}
            for path, content in find(user, name, revision)[2].items()
        ]

    @app.get("/<user>/<name>/resolve/<revision>/<path:path>")
    def download(user, name, revision, path):
        _, commit, files = find(user, name, revision)
        return files[path], {"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha1(files[path]).hexdigest()}"'}

    @app.post("/api/validate-yaml")
    def validate():
        return {}

    @app.post("/api/models/<user>/<name>/preupload/main")
    def preupload(user, name):
        paths = [file["path"] for file in request.json["files"]]
        modes = {path: "lfs" if path.endswith(".safetensors") else "regular" for path in paths}
        return {"files": [{"path": path, "uploadMode": modes[path], "shouldIgnore": False} for path in paths]}

    @app.post("/<user>/<name>.git/info/lfs/objects/batch")
    def batch(user, name):
        return {
            "objects": [
                one | {"actions": {"upload": {"href": f"{request.host_url}upload/{one['oid']}"}}}
                for one in request.get_json(force=True)["objects"]
            ]
        }

    @app.put("/upload/<oid>")
    def upload(oid):
        large[oid] = request.get_data()
        return {}

    @app.post("/api/models/<user>/<name>/commit/main")
    def commit(user, name):
        repository, _, files = find(user, name)
        files = dict(files)
        for line in map(json.loads, request.get_data().splitlines()):
            match line["key"], line["value"]:
                case "file", {"path": path, "content": content}:
                    files[path] = base64.b64decode(content)
                case "lfsFile", {"path": path, "oid": oid}:
                    files[path] = large[oid]
                case "deletedFile", {"path": path}:
                    del files[path]
        head = repository.commit(files).head
        return {"commitOid": head, "commitUrl": f"{request.host_url}{user}/{name}/commit/{head}"}

    return app


@contextmanager
def serving(repositories):
    """Yield its address."""
    server = make_server("127.0.0.1", 0, application(repositories), threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()
    server.server_close()
