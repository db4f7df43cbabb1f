"""Processes and stand-ins on loopback."""

import contextlib
import http.client
import http.server
import json
import os
import signal
import socket
import subprocess
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

import boto3
import kit


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if found := condition():
                return found
        time.sleep(0.05)
    raise TimeoutError


@contextlib.contextmanager
def running(*words, **options):
    """Ends the process, and the group that it leads, when the block ends."""
    process = subprocess.Popen(list(map(str, words)), start_new_session=True, text=True, **options)
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def processes_of_session(session):
    """The command lines, by id, of what a process that `running` started, and all that it started, still runs."""
    found = {}
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, _, _, owner = status.read_text().rpartition(")")[2].split()[:4]
            if int(owner) == session and state != "Z":
                found[int(status.parent.name)] = status.with_name("cmdline").read_text()
    return found


@contextlib.contextmanager
def serving(respond):
    """`respond(method, path, headers, body)` returns (status, headers, body). Yields the port."""

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, content = respond(self.command, self.path, self.headers, body)
            self.send_response_only(status)
            headers = {name.lower(): value for name, value in headers.items() if name.lower() != "transfer-encoding"}
            for name, value in ({"content-length": len(content)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_CONNECT = answer

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 256

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def forward(port, method, path, headers=None, body=b""):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request(method, path, body, {k: v for k, v in (headers or {}).items() if k.lower() != "expect"})
        response = connection.getresponse()
        return response.status, dict(response.headers), response.read()


@contextlib.contextmanager
def gcs_emulator(buckets=("bucket",)):
    (port,) = free_ports(1)
    flags = ["-scheme=http", "-host=127.0.0.1", f"-port={port}", "-backend=memory", "-log-level=error"]
    flags.append("-public-host=127.0.0.1")  # on which it answers /BUCKET/OBJECT too, as GCS does
    with running(kit.tool("fake-gcs-server"), *flags, f"-external-url=http://127.0.0.1:{port}"):
        for name in buckets:
            wait_for(lambda name=name: forward(port, "POST", "/storage/v1/b", body=f'{{"name": "{name}"}}')[0] == 200)
        yield port


def s3_client(port):
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test", "region_name": "us-east-1"}
    return boto3.client("s3", endpoint_url=f"http://127.0.0.1:{port}", **keys)


@contextlib.contextmanager
def seaweed(folder):
    parts = ("master", "volume", "filer", "s3")
    ports = dict(zip((f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")), free_ports(8), strict=True))
    flags = [f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3"]
    flags += ["-master.volumeSizeLimitMB=64", "-volume.max=50", "-s3.port.iceberg=0"]
    flags += [f"-{name}={port}" for name, port in ports.items()]
    user = {"name": "test", "credentials": [{"accessKey": "test", "secretKey": "test"}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    with running(kit.tool("weed"), "server", *flags, "-s3.config=s3.json", cwd=folder, stderr=subprocess.DEVNULL):
        wait_for(lambda: forward(ports["s3.port"], "GET", "/"))
        client = s3_client(ports["s3.port"])
        client.create_bucket(Bucket="bucket")
        client.put_object(Bucket="bucket", Key="ready", Body=b"x")
        yield ports["s3.port"]


@contextlib.contextmanager
def no_outside_requests():
    """Yields an environment in which a request for any other host comes here instead, and fails the test."""
    caught = []

    def refuse(method, path, *_):
        caught.append(urlsplit(path).netloc or path)
        return 403, {}, b""

    with serving(refuse) as port:
        proxies = dict.fromkeys(("http_proxy", "https_proxy"), f"http://127.0.0.1:{port}")
        proxies["no_proxy"] = "localhost,127.0.0.1"
        yield os.environ | proxies | {name.upper(): value for name, value in proxies.items()}
    assert not caught


def _from_proc(read, path, otherwise):
    with contextlib.suppress(OSError):  # a process, a thread or a file may be gone at any time
        return read(Path(path))
    return otherwise


def children(pid, module=""):
    """Those with `module` in their command line."""
    tasks = _from_proc(os.listdir, f"/proc/{pid}/task", [])
    found = " ".join(_from_proc(Path.read_text, f"/proc/{pid}/task/{task}/children", "") for task in tasks).split()
    return [int(child) for child in found if module in _from_proc(Path.read_text, f"/proc/{child}/cmdline", "")]


def network(pid):
    """The identity of a process's network namespace; None if it has gone."""
    return _from_proc(os.readlink, f"/proc/{pid}/ns/net", None)


def sockets(pid):
    """The state of each TCP and UDP socket that a process holds. 0A is listening."""
    held = {_from_proc(os.readlink, f"/proc/{pid}/fd/{fd}", "") for fd in _from_proc(os.listdir, f"/proc/{pid}/fd", [])}
    tables = (_from_proc(Path.read_text, f"/proc/{pid}/net/{name}", "") for name in ("tcp", "tcp6", "udp", "udp6"))
    rows = [line.split() for table in tables for line in table.splitlines()[1:]]
    return {name: row[3] for row in rows if (name := f"socket:[{row[9]}]") in held}
