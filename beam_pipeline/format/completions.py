"""The record that a writer leaves once its shards are whole, so that a retry or a later run can reuse them."""

import json
from typing import NamedTuple

from beam_pipeline.filesystems.folder import Folder, Missing
from beam_pipeline.format import names, table
from beam_pipeline.format.manifest import Shard, ShardEntry
from beam_pipeline.format.reasons import REJECTED
from beam_pipeline.format.samples import Sample
from beam_pipeline.format.shards import WrittenShard


class Completion(NamedTuple):
    shards: list[WrittenShard]
    left_out: list[Sample]


def save(output: Folder, task_digest: str, completion: Completion) -> None:
    if any(sample.status != REJECTED for sample in completion.left_out):
        return  # a file changed while it was read, and the next run must try it again
    stored = {
        "shards": [(vars(shard), table_sha256) for (shard, table_sha256), _ in completion.shards],
        "rejected": [(sample.path, sample.sha256, sample.left_out) for sample in completion.left_out],
    }
    output.write(names.completion(task_digest), json.dumps(stored).encode())


def load(output: Folder, task_digest: str, task: list[Sample]) -> Completion | None:
    try:
        stored = json.loads(output.read(names.completion(task_digest)))
    except Missing:
        return None
    given, shards = {sample.path: sample for sample in task}, []
    for entry, table_sha256 in stored["shards"]:
        shard = Shard.from_json(entry)
        if not all(map(output.size, (names.index(shard.path), shard.table))) or output.size(shard.path) != shard.bytes:
            return None
        samples = [found._replace(change=given[found.path].change) for found in table.read_part(output, shard.table)]
        shards.append(WrittenShard(ShardEntry(shard, table_sha256), samples))
    return Completion(shards, [given[path].with_sha256(sha).leave_out(*why) for path, sha, why in stored["rejected"]])
