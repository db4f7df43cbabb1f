"""What S3 and GCS have in common."""

import abc
import contextlib
import functools
import itertools
import os
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, BinaryIO, NamedTuple

from beam_pipeline.credentials import without_passwords
from beam_pipeline.errors import StorageError, UsageError
from beam_pipeline.filesystems.folder import READS_IN_FLIGHT, Entry, Folder, Missing, Share, Stamp
from beam_pipeline.filesystems.quick_reads import QuickReads
from beam_pipeline.text import printable, quoted

_SIZES_BEFORE_DIVIDING = 3  # each range costs a request, which is not worth it for a folder of a few pages
_MOST_RANGES = 48
_CARRIES = 3
# Ends each cut, so that none is a folder's name. Stores differ on which side of such a cut the folder lies.
_LAST_LETTER = "\U0010fffd"
_HOW_TO_SIGN_IN = {
    "s3": "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give the machine a role",
    "gs": "Run `gcloud auth application-default login`, or give the machine a service account",
}
_KEY_NAMES = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")
_FIRST_WAIT, _LONGEST_WAIT = 0.1, 5.0  # seconds
_CONNECTIONS = 10  # that each cloud's client pools
_reading = threading.BoundedSemaphore(_CONNECTIONS)  # so a store that throttles gets no more requests than this at once
_anonymous: set[tuple[str, str]] = set()  # the `Clients.key` and the scheme of each client that found no credentials


class S3Access(NamedTuple):
    client: Any
    credentials: Any  # botocore's, which renew themselves. None for an anonymous client


@dataclass(frozen=True)
class Clients:
    """Makes clients from each SDK's own configuration and environment variables.

    Without credentials a client is anonymous, which is enough to read a public bucket.
    It can be pickled and the clients cannot. A process keeps one client for each `key`.
    """

    key: str = field(default_factory=lambda: uuid.uuid4().hex)
    # With this, a request fails after so long without a byte, and the client leaves retrying to its folder.
    stall_seconds: float | None = field(default=None, kw_only=True)

    def s3(self) -> S3Access:
        return self._s3_client()

    def gcs(self) -> Any:
        from google.auth.exceptions import DefaultCredentialsError
        from google.cloud import storage

        try:
            return storage.Client(project=None)
        except DefaultCredentialsError:
            return self._anonymous_gcs_client()

    def _s3_client(self, **keywords: Any) -> S3Access:
        import boto3
        from botocore import UNSIGNED
        from botocore.config import Config
        from botocore.credentials import Credentials

        session, keys = boto3.Session(), list(map(keywords.get, _KEY_NAMES))
        config: dict[str, Any] = {}
        if self.stall_seconds:
            config = dict.fromkeys(("connect_timeout", "read_timeout"), self.stall_seconds)
            config |= {"retries": {"total_max_attempts": 1}, "max_pool_connections": READS_IN_FLIGHT}
        if not (credentials := Credentials(*keys) if any(keys[:2]) else session.get_credentials()):
            _anonymous.add((self.key, "s3"))
            config["signature_version"] = UNSIGNED
        if config:
            keywords["config"] = Config(**config)
        try:
            return S3Access(session.client("s3", **keywords), credentials)
        except ValueError as error:  # such as an endpoint that is no URL, which boto3 quotes with its password
            cause = printable(without_passwords(str(error)))
            raise UsageError(f"boto3 refuses the settings for S3: {cause}. Correct them, and run again.") from None

    def _anonymous_gcs_client(self) -> Any:
        from google.cloud import storage

        _anonymous.add((self.key, "gs"))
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
    patience: float = field(default=0, kw_only=True)  # the seconds of `retrying_for`
    parallel_requests = _CONNECTIONS

    @property
    def bucket(self) -> str:
        return self.root.split("/")[2]

    def key(self, name: str) -> str:
        return self.url(name).split("/", 3)[3]

    def read(self, name: str, start: int = 0, length: int | None = None, expect: Stamp | None = None) -> bytes:
        if expect and (data := self._read_quickly(name, start, length, expect.size, **self._unchanged(expect))):
            return data
        with _reading:
            return super().read(name, start, length, expect)

    def read_published(self, name: str, start: int = 0, length: int | None = None, size: int | None = None) -> bytes:
        return self._read_quickly(name, start, length, size) or super().read(name, start, length)

    def retrying_for(self, seconds: float) -> Folder:
        return replace(self, patience=seconds)

    def divided(
        self, prefix: str, share: Share | None, may_divide: Callable[[], bool], size: int = 2000
    ) -> Iterator[Entry | Share]:
        """A page must wait for the one before it, but ranges of names can be listed side by side."""
        start, token, count = self.key(prefix), None, 0
        _, after, until = share = share or Share()
        folders: list[str] = []
        while True:
            try:
                page = self._retrying(
                    "list", prefix, functools.partial(self._page, start, after and start + after, token)
                )
            except Missing as error:  # a prefix that is absent is merely empty
                raise self._no_bucket() from error
            files = {key[len(start) :]: stamp for key, stamp in page.objects}
            repeated, folders = set(folders), [child[len(start) :] for child in page.prefixes]  # as some stores do
            for name in filter(
                functools.partial(_is_within, share), [*files, *(f for f in folders if f not in repeated)]
            ):
                if name not in files:
                    yield Entry(name[:-1], "folder")
                elif not name.endswith("_$folder$"):  # Hadoop marks a folder with an empty object
                    yield Entry(name, "file", files[name])
            names, count = list(files), count + len(files)
            if not (token := page.next_token) or (until and names and names[-1] >= until):
                return
            # Some stores list in no order, and others put a folder elsewhere than S3 does.
            is_plain = len(names) > 1 and not folders and names == sorted(names) and names[0] > after
            if count >= _SIZES_BEFORE_DIVIDING * size and is_plain and may_divide():
                yield from _ranges(names, until)
                return

    def _read_quickly(
        self, name: str, start: int, length: int | None, size: int | None, **condition: str
    ) -> bytes | None:
        quick = _quick_reads(self.clients, self.bucket)
        return quick.get(self._quick_store, self.key(name), start, length, size, **condition)

    def _wait_after(self, error: Exception, earlier_failures: int, seconds_spent: float) -> float | None:
        if not self.patience or _is_denial(error):
            return super()._wait_after(error, earlier_failures, seconds_spent)
        is_worth_it = seconds_spent < self.patience or not earlier_failures
        return min(_FIRST_WAIT * 2.0**earlier_failures, _LONGEST_WAIT) if is_worth_it else None

    def _draft(self) -> contextlib.AbstractContextManager[BinaryIO]:
        return tempfile.TemporaryFile()

    def _publish(self, draft: BinaryIO, name: str, replace: bool) -> bool:
        try:
            return self._upload(draft, name, replace)
        except self._faults() as error:
            if self._means_missing(error):
                raise self._no_bucket() from error
            raise

    def _fault(self, verb: str, name: str, error: Exception) -> StorageError:
        scheme = self.root.partition("://")[0]
        if (self.clients.key, scheme) in _anonymous and _is_denial(error):
            return StorageError(
                f"Could not {verb} {quoted(self.url(name))}: no credentials were found, and the bucket does not allow "
                f"that without any. {_HOW_TO_SIGN_IN[scheme]}. In a remote job, the workers need credentials too."
            )
        return StorageError(without_passwords(str(super()._fault(verb, name, error))))

    def _no_bucket(self) -> StorageError:
        return StorageError(f"The bucket of {quoted(self.root)} does not exist. Check its name, or create it.")

    @abc.abstractmethod
    def _quick_store(self) -> Any:
        """obstore's, with the present credentials of the cloud's client. None if that must renew them first."""

    @abc.abstractmethod
    def _unchanged(self, expect: Stamp) -> dict[str, str]:
        """The condition of obstore's that only an object with this stamp meets."""

    @abc.abstractmethod
    def _upload(self, draft: BinaryIO, name: str, replace: bool) -> bool: ...

    @abc.abstractmethod
    def _page(self, prefix: str, after: str, token: str | None) -> Page:
        """With `after`, the listing starts at that key or just past it."""


@functools.lru_cache(maxsize=16)
def _quick_reads(clients: Clients, bucket: str) -> QuickReads:
    return QuickReads()


def _is_denial(error: Exception) -> bool:
    """Tells without importing either SDK, since a reader may have only one of them."""
    response = getattr(error, "response", None)
    of_s3 = response.get("ResponseMetadata", {}).get("HTTPStatusCode") if isinstance(response, dict) else None
    # Google's client answers a 401 by refreshing its credentials, and fails there if it is anonymous.
    return (of_s3 or getattr(error, "code", None)) in (401, 403) or type(error).__name__ == "InvalidOperation"


def _is_within(share: Share, name: str) -> bool:
    """Never for the empty name, by which consoles mark a folder."""
    return share.after < name and (not share.until or name <= share.until)


def _ranges(page: list[str], until: str) -> list[Share]:
    """Divides the names that follow a page. A poor guess of them costs time, and loses none.

    Names mostly count upwards, so cuts lie where a counter would carry: from 0041999, past 0042, 0043, ... 005, 006.
    """
    last, shared = page[-1], len(os.path.commonprefix(page))  # noqa: RUF071  # by letters, as is meant
    alphabet = {letter for name in page for letter in name[shared : shared + 2] if letter.isalnum()}
    places = range(max(0, shared - _CARRIES), min(shared + 1, len(last)))
    cuts = {last[:place] + letter + _LAST_LETTER for place in places for letter in alphabet}
    within = sorted(cut for cut in cuts if last < cut and (not until or cut < until))
    bounds = [last, *within[:: len(within) // _MOST_RANGES + 1], until]
    return [Share((), *pair) for pair in itertools.pairwise(bounds)]
