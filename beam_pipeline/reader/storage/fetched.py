"""What a cache and a stream have in common: a source that may be slow, or away for a while."""

import os
import uuid

from beam_pipeline.errors import StorageError, UsageError
from beam_pipeline.filesystems import open_folder
from beam_pipeline.filesystems.folder import Folder
from beam_pipeline.filesystems.objects import Clients
from beam_pipeline.format import versions
from beam_pipeline.format.manifest import Manifest
from beam_pipeline.reader.storage.files import Files
from beam_pipeline.text import quoted

STALL_SECONDS = 10.0  # without a byte, after which a request is made again
PATIENCE_SECONDS = 60.0  # for which a failing request is made again
OPENING_SECONDS = 10.0  # the same for the manifest, where the cause is more often a wrong address
_CLIENTS = {"s3": "boto3", "gs": "google-cloud-storage"}


class FetchedFiles(Files):
    is_fetched = True

    def __init__(self, location: str) -> None:
        self._key = uuid.uuid4().hex
        try:
            super().__init__(open_folder(location).root)
        except ModuleNotFoundError as error:
            raise UsageError(
                f"Reading {quoted(location)} needs the cloud's own client, and {error.name} is not installed. "
                f"Run `pip install {_CLIENTS[location.partition(':')[0]]} obstore google-crc32c`."
            ) from error

    @property
    def source(self) -> Folder:
        """Each process has clients of its own, since a fork would share its parent's connections."""
        clients = Clients(f"{self._key}/{os.getpid()}", stall_seconds=STALL_SECONDS)
        return open_folder(self.location, clients).retrying_for(PATIENCE_SECONDS)

    def manifest(self, version: int | None) -> Manifest:
        return versions.load(self.source.retrying_for(OPENING_SECONDS), version)

    def holds(self, name: str) -> bool:
        return self.source.size(name) is not None


def cache_folder(cache: str) -> str:
    if not cache or "://" in cache:
        raise UsageError(f"cache= takes a local folder; found {quoted(cache)}.")
    return os.path.abspath(os.path.expanduser(cache))


def unwritable_cache(folder: str, error: OSError) -> StorageError:
    return StorageError(f"Could not write in the cache {quoted(folder)}: {error.strerror}. Fix that, and run again.")
