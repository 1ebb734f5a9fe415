"""How the Hub's stand-in answers each request. `hub.py` has its repositories and its fixtures."""

import base64
import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

USER, TOKEN = "tester", "hf_loopback"
LFS_SUFFIXES = (".wav", ".flac", ".parquet", ".safetensors", ".pt", ".bin", ".onnx", ".png")
DROP = 0  # in place of a status: the connection is closed without an answer
REPO = r"(?P<repo_id>[^/]+/[^/]+?)"


class Request(NamedTuple):
    method: str
    path: str
    token: str | None


class Refusal(Exception):
    def __init__(self, status, message, **headers):
        self.status, self.message = status, message
        self.headers = {name.replace("_", "-"): value for name, value in headers.items()}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def respond(self):
        url = urlsplit(self.path)
        self.query = {name: values[0] for name, values in parse_qs(url.query).items()}
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.token = self.headers.get("Authorization", "").removeprefix("Bearer ") or None
        self.status, self.extra = 200, {}
        try:
            with self.server.lock:
                self.server.requests.append(Request(self.command, url.path, self.token))
                self.inject(f"{self.command} {url.path}")
                reply = self.route(url.path)
        except Refusal as refusal:
            if refusal.status == DROP:
                self.close_connection = True
                return
            self.status, self.extra = refusal.status, {"X-Error-Message": refusal.message, **refusal.headers}
            reply = {"error": refusal.message}
        if not isinstance(reply, bytes):
            reply, self.extra["Content-Type"] = json.dumps(reply).encode(), "application/json"
        self.send_response(self.status)
        for name, value in {**self.extra, "Content-Length": len(reply)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply)

    do_GET = do_HEAD = do_POST = do_PUT = respond

    def inject(self, line):
        for failure in self.server.failures:
            if failure["times"] > 0 and re.search(failure["pattern"], line):
                failure["after"] -= 1
                if failure["after"] < 0:
                    failure["times"] -= 1
                    limit = {"RateLimit": '"resolvers";r=0;t=0'} if failure["status"] == 429 else {}
                    raise Refusal(failure["status"], "Injected failure", **limit)

    def route(self, path):
        if path == "/api/whoami-v2":
            self.authenticate()
            return {"type": "user", "name": USER, "orgs": [], "auth": {"accessToken": {"role": "write"}}}
        if path == "/api/validate-yaml":
            return {}
        if path == "/api/repos/create":
            return self.create(json.loads(self.body))
        if path.startswith("/xet/"):
            return self.storage(*path.split("/")[-2:])
        if path.startswith("/lfs/"):
            self.server.uploads[hashlib.sha256(self.body).hexdigest()] = self.body
            return b""
        match = re.fullmatch(
            rf"/api/(?P<kind>model|dataset)s/{REPO}(?:/(?P<action>[\w-]+)(?:/(?P<rest>.*))?)?", path
        ) or re.fullmatch(rf"/(?:(?P<kind>dataset)s/)?{REPO}(?:\.git/info)?/(?P<action>resolve|lfs)/(?P<rest>.*)", path)
        action = match and getattr(self, "on_" + (match["action"] or "revision").replace("-", "_"), None)
        if not action:
            raise Refusal(404, "The stand-in has no such route")
        self.kind, self.repo_id = match["kind"] or "model", match["repo_id"]
        repo = self.server.repos.get((self.kind, self.repo_id))
        if repo is None or (repo.private and self.token != TOKEN):
            raise Refusal(404 if self.token == TOKEN else 401, "Repository not found", X_Error_Code="RepoNotFound")
        revision, _, rest = (match["rest"] or "main").partition("/")
        if revision == "refs":  # `datasets` leaves refs/pr/1 unquoted
            *parts, rest = (rest + "/").split("/", 2)
            revision, rest = "/".join(["refs", *parts]), rest.rstrip("/")
        return action(repo, unquote(revision), unquote(rest))

    def storage(self, action, name):
        """Each file is one block of one uncompressed chunk, so it must be under 128 kB."""
        if name not in self.server.xet_files or "/v2/" in self.path:
            raise Refusal(404, "The stand-in has no such route")
        data = self.server.xet_files[name]
        block = (b"\0" + len(data).to_bytes(3, "little")) * 2 + data
        if action == "blocks":
            return block
        if int(re.match(r"bytes=(\d+)", self.headers.get("Range", "bytes=0"))[1]) >= len(data):
            raise Refusal(416, "Range not satisfiable")
        chunks = {"start": 0, "end": 1}
        place = {"url": f"{self.server.url}/xet/blocks/{name}", "url_range": {"start": 0, "end": len(block) - 1}}
        return {
            "offset_into_first_range": 0,
            "terms": [{"hash": name, "unpacked_length": len(data), "range": chunks}],
            "fetch_info": {name: [{"range": chunks, **place}]},
        }

    def authenticate(self):
        if self.token != TOKEN:
            raise Refusal(401, "Invalid credentials in Authorization header")

    def admit(self, repo, write=False):
        if repo.gated and self.token != TOKEN:
            raise Refusal(401, "Access is restricted", X_Error_Code="GatedRepo")
        if write:
            self.authenticate()
            if not repo.writable and "create_pr" not in self.query:
                raise Refusal(403, "Forbidden: pass `create_pr=1` as a query parameter to create a Pull Request")

    def page(self):
        return f"{self.server.url}/{'datasets/' * (self.kind == 'dataset')}{self.repo_id}"

    def create(self, asked):
        self.authenticate()
        self.kind, self.repo_id = asked.get("type") or "model", f"{asked['organization'] or USER}/{asked['name']}"
        if (self.kind, self.repo_id) in self.server.repos:
            self.status = 409
            return {"error": "You already created this repo", "url": self.page()}
        private = asked.get("visibility") == "private"
        self.server.seed(self.repo_id, {".gitattributes": b""}, self.kind, private=private)
        return {"url": self.page()}

    def on_revision(self, repo, revision, _):
        siblings = [{"rfilename": path} for path in repo.files(revision)]
        described = {"id": self.repo_id, "sha": repo.sha(revision), "private": repo.private, "siblings": siblings}
        return described | {"gated": repo.gated and "manual"}

    def on_auth_check(self, repo, revision, _):
        self.admit(repo, write=revision == "write")
        return {}

    def on_xet_read_token(self, repo, *_):
        self.admit(repo)
        url, expiry = f"{self.server.url}/xet", 2**32
        self.extra = {"X-Xet-Cas-Url": url, "X-Xet-Access-Token": "xet", "X-Xet-Token-Expiration": expiry}
        return {"casUrl": url, "accessToken": "xet", "exp": expiry}

    def on_refs(self, repo, *_):
        refs = [{"name": name, "ref": f"refs/heads/{name}", "targetCommit": sha} for name, sha in repo.refs.items()]
        return {"branches": [ref for ref in refs if "/" not in ref["name"]], "converts": [], "tags": []}

    def on_branch(self, repo, name, _):
        self.admit(repo, write=True)
        if name in repo.refs:
            raise Refusal(409, "Reference already exists")
        repo.refs[name] = repo.sha(json.loads(self.body or "{}").get("startingPoint", "main"))
        return {}

    def on_tree(self, repo, revision, folder):
        listing, prefix = self.server.listing(repo, revision), folder + "/" if folder else ""
        if folder and listing.get(folder, {}).get("type") != "directory":
            raise Refusal(404, f"{folder} does not exist", X_Error_Code="EntryNotFound")
        deep = self.query.get("recursive", "").lower() == "true"
        found = [e for p, e in listing.items() if p.startswith(prefix) and (deep or "/" not in p[len(prefix) :])]
        first = int(self.query.get("cursor", 0))
        following_first = first + self.server.page_size
        if following_first < len(found):
            following = f"{urlsplit(self.path).path}?recursive={deep}&cursor={following_first}"
            self.extra["Link"] = f'<{self.server.linked_url}{following}>; rel="next"'
        return found[first:following_first]

    def on_paths_info(self, repo, revision, _):
        as_json = self.headers.get("Content-Type") == "application/json"
        asked = json.loads(self.body) if as_json else parse_qs(self.body.decode())
        listing = self.server.listing(repo, revision)
        return [listing[path] for path in asked["paths"] if path in listing]

    def on_resolve(self, repo, revision, path):
        self.admit(repo)
        sha = repo.sha(revision)
        if (data := repo.files(sha).get(path)) is None:
            raise Refusal(404, "Entry not found", X_Error_Code="EntryNotFound", X_Repo_Commit=sha)
        described = self.server.listing(repo, sha)[path]
        etag = described.get("lfs", described)["oid"]
        self.extra = {"X-Repo-Commit": sha, "ETag": f'"{etag}"', "Accept-Ranges": "bytes"}
        if "xetHash" in described:
            tokens = f"{self.server.url}/api/{self.kind}s/{self.repo_id}/xet-read-token/{sha}"
            self.extra |= {"X-Xet-Hash": described["xetHash"], "X-Xet-Refresh-Route": tokens}
        if span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            first, last = int(span[1]), min(int(span[2] or len(data)), len(data) - 1)
            self.status, self.extra["Content-Range"] = 206, f"bytes {first}-{last}/{len(data)}"
            return data[first : last + 1]
        return data

    def on_preupload(self, repo, revision, _):
        self.admit(repo, write=True)
        listing, files = self.server.listing(repo, revision), []
        for path in (file["path"] for file in json.loads(self.body)["files"]):
            known = listing.get(path, {})
            mode, oid = "lfs" if path.endswith(LFS_SUFFIXES) else "regular", known.get("lfs", known).get("oid")
            files.append({"path": path, "uploadMode": mode, "shouldIgnore": False, "oid": oid})
        return {"files": files}

    def on_lfs(self, *_):
        self.authenticate()
        objects = json.loads(self.body)["objects"]
        for item in objects:
            if item["oid"] not in self.server.uploads:
                item["actions"] = {"upload": {"href": f"{self.server.url}/lfs/{item['oid']}"}}
        return {"objects": objects}

    def on_commit(self, repo, revision, _):
        self.admit(repo, write=True)
        header, *lines = map(json.loads, self.body.splitlines())
        files, pull_request = dict(repo.files(revision)), "create_pr" in self.query
        if header["value"].get("parentCommit") not in (None, repo.sha(revision)) and not pull_request:
            raise Refusal(412, "A commit has happened since")
        for line in lines:
            key, value, path = line["key"], line["value"], line["value"]["path"]
            if key == "file":
                files[path] = base64.b64decode(value["content"])
            elif key == "lfsFile":
                files[path] = self.server.uploads[value["oid"]]
            elif key == "deletedFolder":
                files = {name: data for name, data in files.items() if not name.startswith(path.rstrip("/") + "/")}
            elif files.pop(path, None) is None:
                raise Refusal(404, f"{path} does not exist", X_Error_Code="EntryNotFound")
        number = len(repo.pull_requests) + 1
        sha = repo.commit(files, f"refs/pr/{number}" if pull_request else revision, header["value"]["summary"])
        discussion = f"{self.page()}/discussions/{number}" if pull_request else None
        return {"commitUrl": f"{self.page()}/commit/{sha}", "commitOid": sha, "pullRequestUrl": discussion}
