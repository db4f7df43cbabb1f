"""Folders on a disk, on S3 or on GCS, behind one interface. Nothing here imports Beam."""

import os

from beam_pipeline.errors import UsageError
from beam_pipeline.filesystems.folder import Folder
from beam_pipeline.filesystems.local import LocalFolder
from beam_pipeline.filesystems.objects import Clients
from beam_pipeline.text import quoted


def open_folder(location: str | os.PathLike[str], clients: Clients | None = None) -> Folder:
    text = os.fspath(location)
    scheme, found, rest = text.partition("://")
    if text and not found:
        return LocalFolder(os.path.abspath(os.path.expanduser(text)))
    if scheme == "s3" and rest.strip("/"):
        from beam_pipeline.filesystems.s3 import S3Folder

        return S3Folder(f"s3://{rest.rstrip('/')}", clients or Clients())
    if scheme == "gs" and rest.strip("/"):
        from beam_pipeline.filesystems.gcs import GcsFolder

        return GcsFolder(f"gs://{rest.rstrip('/')}", clients or Clients())
    raise UsageError(f"A folder is a path, gs://BUCKET/PREFIX or s3://BUCKET/PREFIX; found {quoted(text)}.")
