"""A prefix in an S3 bucket."""

import functools
import re
from collections.abc import Sequence
from typing import Any, BinaryIO

from botocore.exceptions import BotoCoreError, ClientError
from urllib3.exceptions import HTTPError

from beam_pipeline.errors import StorageError
from beam_pipeline.filesystems.folder import Stamp
from beam_pipeline.filesystems.objects import Clients, ObjectFolder, Page, S3Access
from beam_pipeline.filesystems.quick_reads import open_store
from beam_pipeline.text import quoted

_OFFLINE_CLASSES = ("GLACIER", "DEEP_ARCHIVE")  # GLACIER_IR is read like any other
_AMAZONS_OWN = re.compile(r"https://s3([.-][a-z0-9-]+)?\.amazonaws\.com")


@functools.lru_cache(maxsize=16)
def _access(clients: Clients) -> S3Access:
    return clients.s3()


def _client(clients: Clients) -> Any:
    return _access(clients).client


@functools.lru_cache(maxsize=16)
def _place(client: Any, bucket: str) -> dict[str, Any]:
    """As obstore takes it. boto3 follows a bucket of Amazon's into its region, and obstore must be told that."""
    endpoint, region = client.meta.endpoint_url, client.meta.region_name or "us-east-1"
    if not _AMAZONS_OWN.fullmatch(endpoint):
        return {"endpoint": endpoint, "region": region}
    try:
        response = client.head_bucket(Bucket=bucket)
    except ClientError as error:  # a refusal names the region too
        response = error.response
    region = response["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region", region)
    return {"endpoint": f"https://s3.{region}.amazonaws.com", "region": region}


def _status(error: Exception) -> int:
    return int(error.response["ResponseMetadata"]["HTTPStatusCode"]) if isinstance(error, ClientError) else 0


def _stamp_of(item: dict[str, Any], size: int) -> Stamp:
    return Stamp(size, int(item["LastModified"].timestamp()) * 10**9, item["ETag"])


def _listed_stamp(item: dict[str, Any]) -> Stamp:
    is_restored = "RestoreExpiryDate" in item.get("RestoreStatus", {})
    is_offline = item.get("StorageClass") in _OFFLINE_CLASSES and not is_restored
    return _stamp_of(item, item["Size"])._replace(is_offline=is_offline)


class S3Folder(ObjectFolder):
    deletes_per_request = 1000  # S3's limit

    def _page(self, prefix: str, after: str, token: str | None) -> Page:
        more = {"ContinuationToken": token} if token else {"StartAfter": after} if after else {}
        request = {"Bucket": self.bucket, "Prefix": prefix, "Delimiter": "/", **more}
        page = _client(self.clients).list_objects_v2(**request)
        # Asked for only where it matters, since not every service that speaks S3 knows it.
        if any(item.get("StorageClass") in _OFFLINE_CLASSES for item in page.get("Contents", [])):
            page = _client(self.clients).list_objects_v2(**request, OptionalObjectAttributes=["RestoreStatus"])
        return Page(
            [(item["Key"], _listed_stamp(item)) for item in page.get("Contents", [])],
            [item["Prefix"] for item in page.get("CommonPrefixes", [])],
            page.get("NextContinuationToken") if page["IsTruncated"] else None,
        )

    def _read(self, name: str, start: int, length: int | None, expect: Stamp | None) -> bytes:
        request = {"Bucket": self.bucket, "Key": self.key(name)}
        if start or length:
            request["Range"] = f"bytes={start}-{start + length - 1 if length else ''}"
        if expect:
            request["IfMatch"] = expect.etag
        try:
            return bytes(_client(self.clients).get_object(**request)["Body"].read())
        except ClientError as error:  # a listing does not show the archive tiers of Intelligent-Tiering
            if error.response["Error"].get("Code") != "InvalidObjectState":
                raise
            raise StorageError(
                f"{quoted(self.url(name))} is in an archive tier such as Glacier, and cannot be read. Restore it "
                "with `aws s3api restore-object`, or leave it out with --exclude."
            ) from error

    def _quick_store(self) -> Any:
        try:
            client, credentials = _access(self.clients)
            place, keys = _place(client, self.bucket), credentials and credentials.get_frozen_credentials()
        except self._faults():
            return None
        opened = functools.partial(open_store, "S3Store", self.bucket, self.clients.stall_seconds, **place)
        if not keys:
            return opened(skip_signature=True)
        token = {"session_token": keys.token} if keys.token else {}
        return opened(access_key_id=keys.access_key, secret_access_key=keys.secret_key, **token)

    def _unchanged(self, expect: Stamp) -> dict[str, str]:
        return {"if_match": expect.etag}

    def _stamp(self, name: str) -> Stamp:
        head = _client(self.clients).head_object(Bucket=self.bucket, Key=self.key(name))
        return _stamp_of(head, head["ContentLength"])

    def _upload(self, draft: BinaryIO, name: str, replace: bool) -> bool:
        draft.seek(0)
        condition = {} if replace else {"IfNoneMatch": "*"}
        try:
            _client(self.clients).put_object(Bucket=self.bucket, Key=self.key(name), Body=draft, **condition)
        except ClientError as error:
            if _status(error) == 412:
                return False
            raise
        return True

    def _delete(self, name: str) -> None:
        _client(self.clients).delete_object(Bucket=self.bucket, Key=self.key(name))

    def _delete_many(self, names: Sequence[str]) -> None:
        objects = [{"Key": self.key(name)} for name in names]
        _client(self.clients).delete_objects(Bucket=self.bucket, Delete={"Objects": objects, "Quiet": True})

    def _faults(self) -> tuple[type[Exception], ...]:
        return (BotoCoreError, ClientError, HTTPError, OSError)

    def _means_missing(self, error: Exception) -> bool:
        return _status(error) in (404, 412, 416)
