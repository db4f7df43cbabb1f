"""Where each thing lies in an output folder.

Shards, table parts, graphs and reports are named by a digest of their bytes. A step that runs twice
therefore writes the same file twice, and no run can put other bytes under a published name.
"""

import re

from beam_pipeline.options.limits import Shape

MARKER = ".beam-pipeline"
MANIFEST = "manifest.json"
LEASE = "lease.json"
VERSIONS = "versions/"
SHARDS = "shards/"
TABLES = "files/"
ABSENT = "absent/"
RECHECKED = ".rechecked/"
INDEXES = ".archives/"
TRANSFORMS = "transforms/"
REPORTS = "reports/"
WORK = "work/"
COPIES = WORK + "unpacked/"
DAMAGED = WORK + "damaged.json"
LAST_CHECK = RECHECKED + "last.json"

DIGEST_LENGTH = 20


def version(number: int) -> str:
    return f"{VERSIONS}{number}.json"


def version_number(file_name: str) -> int | None:
    match = re.fullmatch(r"([1-9][0-9]*)\.json", file_name)
    return int(match[1]) if match else None


def shard(split: str, shape: Shape, sha256: str) -> str:
    return f"{SHARDS}{split}-{shape[0]}x{shape[1]}-{sha256[:DIGEST_LENGTH]}.tfrecord"


def index(shard_path: str) -> str:
    return shard_path + ".idx"


def table(sha256: str, folder: str = TABLES) -> str:
    return f"{folder}{sha256[:DIGEST_LENGTH]}.parquet"


def transform(number: int, sha256: str) -> str:
    return f"{TRANSFORMS}{number}-{sha256[:8]}"


def report(number: int, sha256: str) -> str:
    return f"{REPORTS}{number}-{sha256[:8]}.html"


def completion(task_digest: str) -> str:
    return f"{WORK}{task_digest}.done"
