"""Serves a folder as the S3 bucket `bucket`, and answers each request after a delay. Usage: FOLDER PORT SECONDS.

It only lists and reads, and checks no signature, so that it leaves the cores to the build that is being timed.
"""

import asyncio
import bisect
import sys
from pathlib import Path
from urllib.parse import parse_qs, unquote
from xml.sax.saxutils import escape

PAGE = 1000
TIME = "2026-01-01T00:00:00.000Z", "Thu, 01 Jan 2026 00:00:00 GMT"


def listing(keys, sizes, query):
    prefix, after = query.get("prefix", ""), query.get("continuation-token") or query.get("start-after", "")
    at, items = max(bisect.bisect_left(keys, prefix), bisect.bisect_right(keys, after)), []
    while (has_more := at < len(keys) and keys[at].startswith(prefix)) and len(items) < PAGE:
        folder, slash, _ = keys[at][len(prefix) :].partition("/")
        if slash:
            items.append(f"<CommonPrefixes><Prefix>{escape(prefix + folder)}/</Prefix></CommonPrefixes>")
            at = bisect.bisect_left(keys, f"{prefix}{folder}0")  # the letter after "/"
        else:
            about = f'<Size>{sizes[keys[at]]}</Size><ETag>"1"</ETag><LastModified>{TIME[0]}</LastModified>'
            items.append(f"<Contents><Key>{escape(keys[at])}</Key>{about}</Contents>")
            at += 1
    token = f"<NextContinuationToken>{escape(keys[at - 1])}</NextContinuationToken>" if has_more else ""
    truncated = f"<IsTruncated>{str(has_more).lower()}</IsTruncated>"
    return f"<ListBucketResult>{truncated}{token}{''.join(items)}</ListBucketResult>".encode()


class Connection(asyncio.Protocol):
    def __init__(self, root, keys, sizes, delay):
        self.root, self.keys, self.sizes, self.delay, self.received = root, keys, sizes, delay, b""

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        request, is_whole, rest = (self.received + data).partition(b"\r\n\r\n")
        self.received = rest if is_whole else request
        if is_whole:
            asyncio.get_running_loop().call_later(self.delay, self.answer, request.decode())

    def answer(self, request):
        method, target, _ = request.split(" ", 2)
        path, _, query = target.partition("?")
        if "list-type" in query:
            body = listing(self.keys, self.sizes, {name: values[0] for name, values in parse_qs(query).items()})
            return self.send(200, len(body), body)
        if (size := self.sizes.get(key := unquote(path).removeprefix("/bucket/"))) is None:
            return self.send(404, 0)
        about = f'ETag: "1"\r\nLast-Modified: {TIME[1]}\r\n'
        if method == "HEAD":
            return self.send(200, size, more=about)
        first, _, last = request.lower().partition("\r\nrange: bytes=")[2].partition("\r\n")[0].partition("-")
        start, end = int(first or 0), min(size, int(last or size) + 1)
        with open(f"{self.root}/{key}", "rb", buffering=0) as file:
            file.seek(start)
            about += f"Content-Range: bytes {start}-{end - 1}/{size}\r\n" * bool(first)
            return self.send(206 if first else 200, end - start, file.read(end - start), about)

    def send(self, status, length, body=b"", more=""):
        self.transport.write(f"HTTP/1.1 {status} -\r\nContent-Length: {length}\r\n{more}\r\n".encode())
        self.transport.write(body)


async def serve(root, port, delay):
    sizes = {str(path.relative_to(root)): path.stat().st_size for path in Path(root).rglob("*") if path.is_file()}
    keys, loop = sorted(sizes), asyncio.get_running_loop()
    server = await loop.create_server(lambda: Connection(root, keys, sizes, delay), "127.0.0.1", port, backlog=1024)
    print(flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(sys.argv[1], int(sys.argv[2]), float(sys.argv[3])))
