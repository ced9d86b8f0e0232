"""As much of the Hub's HTTP interface as the real client needs to push and pull."""

import base64
import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote, urlsplit

TOKEN, READ_ONLY_TOKEN = "hf_writer", "hf_reader"


class Hub(BaseHTTPRequestHandler):
    """`server.repos` maps an id to {"private": bool, "commits": {sha: {name: bytes}}}."""

    def log_message(self, *args):
        pass

    def reply(self, body, status=200, **headers):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers | {"Content_Length": len(content)}).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def do_POST(self):
        body, repos = self.rfile.read(int(self.headers["Content-Length"])), self.server.repos
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if token != TOKEN:
            return self.reply({"error": "no"}, 403 if token == READ_ONLY_TOKEN else 401)
        if self.path == "/api/repos/create":
            asked = json.loads(body)
            name = f"{asked['organization']}/{asked['name']}"
            if name in repos:
                return self.reply({"error": "exists"}, 409)
            private = asked.get("private") or asked.get("visibility") == "private"
            repos[name] = {"private": bool(private), "commits": {"0" * 40: {}}}
            return self.reply({"url": f"http://{self.headers['Host']}/{name}"})
        if self.path == "/api/validate-yaml":
            return self.reply({})
        name, action = re.fullmatch(r"/api/models/(.+)/(\w+)/main", self.path).groups()
        if action == "preupload":
            modes = {"uploadMode": "regular", "shouldIgnore": False}
            return self.reply(
                {"files": [{"path": each["path"], **modes} for each in json.loads(body)["files"]]}
            )
        files, sha = dict([*repos[name]["commits"].values()][-1]), hashlib.sha1(body).hexdigest()
        for line in map(json.loads, body.splitlines()):
            if line["key"] == "file":
                files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            elif line["key"] == "deletedFile":
                del files[line["value"]["path"]]
        repos[name]["commits"][sha] = files
        return self.reply(
            {"commitUrl": f"http://{self.headers['Host']}/{name}/commit/{sha}", "commitOid": sha}
        )

    def do_GET(self):
        path = unquote(urlsplit(self.path).path).removeprefix("/api/models")
        name, action, revision, file = re.fullmatch(
            r"/([^/]+/[^/]+)/?(\w*)/?([^/]*)/?(.*)", path
        ).groups()
        if name.startswith("gated/"):
            return self.reply({"error": "no"}, 403, X_Error_Code="GatedRepo")
        if name.startswith("closed/"):
            return self.reply({"error": "no"}, 403)
        if name not in self.server.repos:
            return self.reply({"error": "no"}, 404, X_Error_Code="RepoNotFound")
        repo = self.server.repos[name]
        sha = [*repo["commits"]][-1] if revision in ("main", "") else revision
        if sha not in repo["commits"]:
            return self.reply({"error": "no"}, 404, X_Error_Code="RevisionNotFound")
        files = repo["commits"][sha]
        if action == "resolve":
            return self.reply(
                files[file], ETag=hashlib.sha1(files[file]).hexdigest(), X_Repo_Commit=sha
            )
        if action == "tree":
            return self.reply(
                [
                    {
                        "type": "file",
                        "path": key,
                        "size": len(each),
                        "oid": hashlib.sha1(each).hexdigest(),
                    }
                    for key, each in files.items()
                ]
            )
        siblings = [{"rfilename": each} for each in files]
        return self.reply(
            {"id": name, "sha": sha, "private": repo["private"], "siblings": siblings}
        )

    def do_HEAD(self):
        self.do_GET()
