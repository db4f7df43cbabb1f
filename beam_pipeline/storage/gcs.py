"""A prefix in a Google Cloud Storage bucket."""

import functools
import os
from typing import Any, BinaryIO

from apache_beam.io.filesystems import FileSystems
from apache_beam.io.gcp.gcsio import GcsIO, create_storage_client
from apache_beam.options.pipeline_options import PipelineOptions
from google.api_core.exceptions import GoogleAPIError, NotFound, PreconditionFailed, RequestRangeNotSatisfiable
from google.auth.exceptions import GoogleAuthError
from google.cloud.storage.exceptions import DataCorruption
from urllib3.exceptions import HTTPError

from beam_pipeline.storage.folder import Stamp
from beam_pipeline.storage.objects import ObjectFolder, Page


@functools.lru_cache(maxsize=16)
def _client(root: str) -> Any:
    if "STORAGE_EMULATOR_HOST" in os.environ:  # an emulator takes no credentials, and looking for them is slow
        return create_storage_client(PipelineOptions([]), use_credentials=False)
    return GcsIO(pipeline_options=FileSystems.get_filesystem(root)._pipeline_options or PipelineOptions([])).client


class GcsFolder(ObjectFolder):
    def _blob(self, name: str, expect: Stamp | None = None) -> Any:
        return _client(self.root).bucket(self.bucket).blob(self.key(name), generation=expect and int(expect.etag))

    def _page(self, prefix: str, token: str | None) -> Page:
        listing = _client(self.root).list_blobs(self.bucket, prefix=prefix, delimiter="/", page_token=token)
        page = next(listing.pages)
        objects = [
            (blob.name, Stamp(blob.size, int(blob.updated.timestamp()) * 10**9, str(blob.generation))) for blob in page
        ]
        return Page(objects, list(page.prefixes), listing.next_page_token)

    def _read(self, name: str, start: int, length: int | None, expect: Stamp | None) -> bytes:
        return bytes(
            self._blob(name, expect).download_as_bytes(
                start=start if start or length else None,
                end=start + length - 1 if length else None,
            )
        )

    def _size(self, name: str) -> int:
        blob = self._blob(name)
        blob.reload()
        return int(blob.size)

    def _publish(self, draft: BinaryIO, name: str, replace: bool) -> bool:
        size = draft.seek(0, os.SEEK_END)
        try:
            self._blob(name).upload_from_file(draft, rewind=True, size=size, if_generation_match=None if replace else 0)
        except PreconditionFailed:
            return False
        return True

    def _delete(self, name: str) -> None:
        self._blob(name).delete()

    def _faults(self) -> tuple[type[Exception], ...]:
        return (GoogleAPIError, GoogleAuthError, DataCorruption, HTTPError, OSError)

    def _means_missing(self, error: Exception) -> bool:
        return isinstance(error, NotFound | PreconditionFailed | RequestRangeNotSatisfiable)
