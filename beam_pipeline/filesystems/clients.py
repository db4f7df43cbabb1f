"""Connecting to S3 and GCS."""

import uuid
from dataclasses import dataclass, field
from typing import Any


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
