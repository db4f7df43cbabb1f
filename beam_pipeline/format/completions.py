"""The record that a writer leaves once its shards are whole, so that a retry or a later run can reuse them."""

import json
from typing import NamedTuple

from beam_pipeline.filesystems.folder import Folder, Missing
from beam_pipeline.format import names, table
from beam_pipeline.format.manifest import Shard
from beam_pipeline.format.rows import REJECTED, Row
from beam_pipeline.format.shards import Finished


class Completion(NamedTuple):
    finished: list[Finished]
    left_out: list[Row]


def save(output: Folder, task_digest: str, completion: Completion) -> None:
    if any(row.status != REJECTED for row in completion.left_out):
        return  # a file that was on the move deserves another try
    stored = {
        "shards": [(vars(shard), table_sha256) for shard, table_sha256, _ in completion.finished],
        "rejected": [(row.path, row.sha256, row.reason, row.detail) for row in completion.left_out],
    }
    output.write(names.completion(task_digest), json.dumps(stored).encode())


def load(output: Folder, task_digest: str, task_rows: list[Row], damaged: frozenset[str]) -> Completion | None:
    try:
        stored = json.loads(output.read(names.completion(task_digest)))
    except Missing:
        return None
    listed, finished = {row.path: row for row in task_rows}, []
    for entry, table_sha256 in stored["shards"]:
        shard = Shard.from_json(entry)
        present = all(map(output.size, (names.index(shard.path), shard.table)))
        if not present or output.size(shard.path) != shard.bytes or shard.path in damaged:
            return None
        rows = [row._replace(change=listed[row.path].change) for row in table.read_part(output, shard.table)]
        finished.append(Finished(shard, table_sha256, rows))
    rejected = [listed[path]._replace(sha256=sha).left_out(REJECTED, *why) for path, sha, *why in stored["rejected"]]
    return Completion(finished, rejected)
