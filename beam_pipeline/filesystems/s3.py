"""A prefix in an S3 bucket."""

import functools
from typing import Any, BinaryIO

from apache_beam.io.aws.s3io import S3IO
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions
from botocore.exceptions import BotoCoreError, ClientError
from urllib3.exceptions import HTTPError

from beam_pipeline.filesystems.folder import Stamp
from beam_pipeline.filesystems.objects import ObjectFolder, Page


def _client() -> Any:
    return _client_for(FileSystems._pipeline_options)


@functools.lru_cache(maxsize=16)
def _client_for(options: PipelineOptions | None) -> Any:
    return S3IO(options=options or PipelineOptions([])).client.client


def _status(error: Exception) -> int:
    return int(error.response["ResponseMetadata"]["HTTPStatusCode"]) if isinstance(error, ClientError) else 0


class S3Folder(ObjectFolder):
    def _page(self, prefix: str, token: str | None) -> Page:
        more = {"ContinuationToken": token} if token else {}
        page = _client().list_objects_v2(Bucket=self.bucket, Prefix=prefix, Delimiter="/", **more)
        return Page(
            [
                (item["Key"], Stamp(item["Size"], int(item["LastModified"].timestamp()) * 10**9, item["ETag"]))
                for item in page.get("Contents", [])
            ],
            [item["Prefix"] for item in page.get("CommonPrefixes", [])],
            page.get("NextContinuationToken") if page["IsTruncated"] else None,
        )

    def _read(self, name: str, start: int, length: int | None, expect: Stamp | None) -> bytes:
        request = {"Bucket": self.bucket, "Key": self.key(name)}
        if start or length:
            request["Range"] = f"bytes={start}-{start + length - 1 if length else ''}"
        if expect:
            request["IfMatch"] = expect.etag
        return bytes(_client().get_object(**request)["Body"].read())

    def _size(self, name: str) -> int:
        return int(_client().head_object(Bucket=self.bucket, Key=self.key(name))["ContentLength"])

    def _upload(self, draft: BinaryIO, name: str, replace: bool) -> bool:
        draft.seek(0)
        condition = {} if replace else {"IfNoneMatch": "*"}
        try:
            _client().put_object(Bucket=self.bucket, Key=self.key(name), Body=draft, **condition)
        except ClientError as error:
            if _status(error) == 412:
                return False
            raise
        return True

    def _delete(self, name: str) -> None:
        _client().delete_object(Bucket=self.bucket, Key=self.key(name))

    def _faults(self) -> tuple[type[Exception], ...]:
        return (BotoCoreError, ClientError, HTTPError, OSError)

    def _means_missing(self, error: Exception) -> bool:
        return _status(error) in (404, 412, 416)
