"""A folder as the bucket `bucket` of S3 and of GCS, on loopback. It counts what it sends, and fails on request."""

import contextlib
import json
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

import servers


@contextlib.contextmanager
def serving(root, monkeypatch):
    """`store.sent` has each answer's key, start and end. `store.fault(key)` may give another answer."""
    store = SimpleNamespace(sent=[], fault=lambda key: None, damage=lambda key, data: data)

    def respond(method, target, headers, body):
        address = urlsplit(target)
        if address.path.rstrip("/") in ("/bucket", "/storage/v1/b/bucket/o"):
            return 200, {}, b"{}" if "storage" in target else b"<R><IsTruncated>false</IsTruncated></R>"
        key = unquote(address.path.partition("/o/")[2] or address.path.removeprefix("/bucket/"))
        if not (file := Path(root, key.lstrip("/"))).is_file():
            return 404, {}, b""
        if failure := store.fault(key):
            return failure
        data, about = (
            store.damage(key, file.read_bytes()),
            {"ETag": "1", "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"},
        )
        if method == "HEAD":
            return 200, about | {"Content-Length": len(data)}, b""
        if address.path.startswith("/storage/"):
            return 200, {}, json.dumps({"size": len(data), "generation": 1}).encode()
        first, _, last = headers.get("Range", "").removeprefix("bytes=").partition("-")
        start, end = int(first or 0), min(len(data), int(last or len(data)) + 1)
        if start >= end:
            return 416, {}, b""
        store.sent.append((key, start, end))
        about |= {"Content-Range": f"bytes {start}-{end - 1}/{len(data)}"} if first else {}
        return 206 if first else 200, about, data[start:end]

    store.shard_bytes = lambda: sum(end - start for key, start, end in store.sent if key.endswith(".tfrecord"))
    with servers.serving(respond) as port:
        variables = dict.fromkeys(("AWS_ENDPOINT_URL", "STORAGE_EMULATOR_HOST"), f"http://127.0.0.1:{port}")
        variables |= dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "test")
        for name, value in (variables | {"AWS_DEFAULT_REGION": "us-east-1", "no_proxy": "127.0.0.1"}).items():
            monkeypatch.setenv(name, value)
        yield store
