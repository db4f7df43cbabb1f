"""What S3 and GCS have in common."""

import abc
import contextlib
import tempfile
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, BinaryIO, NamedTuple

from beam_pipeline.errors import StorageError
from beam_pipeline.filesystems.folder import Entry, Folder, Missing, Stamp
from beam_pipeline.text import quoted


@dataclass(frozen=True)
class Clients:
    """Makes clients from each SDK's own configuration and environment variables.

    It can be pickled and the clients cannot. A process keeps one client for each `key`.
    """

    key: str = field(default_factory=lambda: uuid.uuid4().hex)

    def s3(self) -> Any:
        import boto3

        return boto3.Session().client("s3")

    def gcs(self) -> Any:
        from google.auth.exceptions import DefaultCredentialsError
        from google.cloud import storage

        try:
            return storage.Client(project=None)
        except DefaultCredentialsError:  # a public bucket needs none
            return storage.Client.create_anonymous_client()


class Page(NamedTuple):
    objects: list[tuple[str, Stamp]]
    prefixes: list[str]
    next_token: str | None


@dataclass(frozen=True)
class ObjectFolder(Folder):
    """Uses the store's own SDK.

    Beam's `FileSystems` makes a client for each call, cannot list one level, treats brackets as
    patterns, has no conditional write, and publishes a partial object when its writer fails.
    """

    clients: Clients
    parallel_requests = 10  # small reads wait on the network; both clients pool this many connections

    @property
    def bucket(self) -> str:
        return self.root.split("/")[2]

    def key(self, name: str) -> str:
        return self.url(name).split("/", 3)[3]

    def entries(self, prefix: str = "") -> Iterator[Entry]:
        start, token = self.key(prefix), None
        while True:
            try:
                page = self._retrying("list", prefix, partial(self._page, start, token))
            except Missing as error:  # a prefix that is absent is merely empty
                raise self._no_bucket() from error
            for key, stamp in page.objects:
                # Consoles and Hadoop mark a folder with an empty object.
                if key != start and not key.endswith("_$folder$"):
                    yield Entry(key[len(start) :], "file", stamp)
            for child in page.prefixes:
                yield Entry(child[len(start) : -1], "folder")
            if not (token := page.next_token):
                return

    def _draft(self) -> contextlib.AbstractContextManager[BinaryIO]:
        return tempfile.TemporaryFile()

    def _publish(self, draft: BinaryIO, name: str, replace: bool) -> bool:
        try:
            return self._upload(draft, name, replace)
        except self._faults() as error:
            if self._means_missing(error):
                raise self._no_bucket() from error
            raise

    def _no_bucket(self) -> StorageError:
        return StorageError(f"The bucket of {quoted(self.root)} does not exist. Check its name, or create it.")

    @abc.abstractmethod
    def _upload(self, draft: BinaryIO, name: str, replace: bool) -> bool: ...

    @abc.abstractmethod
    def _page(self, prefix: str, token: str | None) -> Page: ...
