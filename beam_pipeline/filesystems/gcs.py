"""A prefix in a Google Cloud Storage bucket."""

import functools
import gzip
import io
import os
import zlib
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO

from google.api_core.exceptions import GoogleAPIError, NotFound, PreconditionFailed, RequestRangeNotSatisfiable
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import GoogleAuthError
from google.cloud import storage
from google.cloud.storage.exceptions import DataCorruption
from urllib3.exceptions import HTTPError

from beam_pipeline.filesystems.folder import Missing, Stamp
from beam_pipeline.filesystems.objects import Clients, ObjectFolder, Page
from beam_pipeline.filesystems.quick_reads import open_store

_GZIP_MAGIC = b"\x1f\x8b"
_CHUNK_BYTES = 256 << 10


@functools.lru_cache(maxsize=16)
def _client(clients: Clients) -> Any:
    if os.environ.get("STORAGE_EMULATOR_HOST"):  # it takes no credentials, and looking for them is slow
        return storage.Client.create_anonymous_client()
    return clients.gcs()


class _Object:
    """Google's client takes its limits with each call."""

    def __init__(self, blob: Any, limits: dict[str, Any]) -> None:
        self.blob, self._limits = blob, limits

    def reload(self) -> None:
        self.blob.reload(**self._limits)

    def content_size(self) -> int:
        """GCS knows only the stored size. A gzip stream ends with the size of its content."""
        size = int(self.blob.size)
        return int.from_bytes(self._stored(max(0, size - 4), 4), "little") if self._is_compressed() else size

    def whole(self, expect: Stamp | None) -> bytes:
        data = self._stored()
        if self.blob.content_encoding != "gzip" or not data.startswith(_GZIP_MAGIC):
            return data
        with gzip.open(io.BytesIO(data)) as content:
            data = content.read(expect.size + 1 if expect else -1)
        if expect and len(data) != expect.size:
            raise gzip.BadGzipFile("Its gzip stream does not end with its size, as when several are joined")
        return data

    def part(self, start: int, length: int | None) -> bytes:
        try:
            data = self._stored(start, length)
            if not self._is_compressed():
                return data
        except RequestRangeNotSatisfiable:  # the range may still be within the content
            self.reload()
            if not self._is_compressed():
                raise
        with gzip.open(self.blob.open("rb", chunk_size=_CHUNK_BYTES, raw_download=True, **self._limits)) as content:
            content.seek(start)
            return content.read(length or -1)

    def _stored(self, start: int = 0, length: int | None = None) -> bytes:
        """The bytes as they lie in the bucket, compressed or not."""
        span = {"start": start if start or length else None, "end": start + length - 1 if length else None}
        return bytes(self.blob.download_as_bytes(**span, raw_download=True, **self._limits))

    def _is_compressed(self) -> bool:
        """`gcloud storage cp -Z` compresses a file. Other tools can set the header and leave the bytes as they are."""
        return self.blob.content_encoding == "gzip" and self.blob.size != 0 and self._stored(0, 2) == _GZIP_MAGIC


def _stamp_of(blob: Any, size: int) -> Stamp:
    """With no time: `updated` moves with the metadata, as when a lifecycle rule changes the storage class."""
    return Stamp(size, etag=str(blob.generation))


class GcsFolder(ObjectFolder):
    """An object with `Content-Encoding: gzip` has the size and the bytes of the file that was uploaded."""

    @property
    def _limits(self) -> dict[str, Any]:
        return {"timeout": self.clients.stall_seconds, "retry": None} if self.clients.stall_seconds else {}

    def _blob(self, name: str, expect: Stamp | None = None) -> Any:
        return _client(self.clients).bucket(self.bucket).blob(self.key(name), generation=expect and int(expect.etag))

    def _page(self, prefix: str, after: str, token: str | None) -> Page:
        listing = _client(self.clients).list_blobs(
            self.bucket,
            prefix=prefix,
            delimiter="/",
            page_token=token,
            start_offset=after or None,
            page_size=1000,
            **self._limits,
        )
        page = next(listing.pages)
        blobs = list(page)
        encoded = [blob for blob in blobs if blob.content_encoding == "gzip"]
        with ThreadPoolExecutor(self.parallel_requests) as pool:
            sizes = dict(zip(encoded, pool.map(self._listed_size, encoded), strict=True))
        objects = [(blob.name, _stamp_of(blob, sizes.get(blob, blob.size))) for blob in blobs]
        return Page(objects, list(page.prefixes), listing.next_page_token)

    def _listed_size(self, blob: Any) -> int:
        try:
            return self._retrying(
                "read", blob.name.removeprefix(self.key("")), _Object(blob, self._limits).content_size
            )
        except Missing:  # gone since the listing, as whoever opens it will find
            return int(blob.size)

    def _read(self, name: str, start: int, length: int | None, expect: Stamp | None) -> bytes:
        stored = _Object(self._blob(name, expect), self._limits)
        return stored.part(start, length) if start or length else stored.whole(expect)

    def _quick_store(self) -> Any:
        client = _client(self.clients)
        opened = functools.partial(
            open_store, "GCSStore", self.bucket, self.clients.stall_seconds, base_url=client.api_endpoint
        )
        if isinstance(credentials := client._credentials, AnonymousCredentials):
            return opened(skip_signature=True)
        return opened(bearer_token=credentials.token) if credentials.valid and credentials.token else None

    def _unchanged(self, expect: Stamp) -> dict[str, str]:
        return {"version": expect.etag}

    def _stamp(self, name: str) -> Stamp:
        stored = _Object(self._blob(name), self._limits)
        stored.reload()
        return _stamp_of(stored.blob, stored.content_size())

    def _upload(self, draft: BinaryIO, name: str, replace: bool) -> bool:
        size = draft.seek(0, os.SEEK_END)
        try:
            self._blob(name).upload_from_file(draft, rewind=True, size=size, if_generation_match=None if replace else 0)
        except PreconditionFailed:
            return False
        return True

    def _delete(self, name: str) -> None:
        self._blob(name).delete()

    def _faults(self) -> tuple[type[Exception], ...]:
        return (GoogleAPIError, GoogleAuthError, DataCorruption, HTTPError, OSError, EOFError, zlib.error)

    def _means_missing(self, error: Exception) -> bool:
        return isinstance(error, NotFound | PreconditionFailed | RequestRangeNotSatisfiable)
