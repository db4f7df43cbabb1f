"""The plan of an epoch over shards that do not exist."""

import uuid

from beam_pipeline.format.buckets import Buckets
from beam_pipeline.format.manifest import FORMAT, Manifest, Shard
from beam_pipeline.options.settings import Settings
from beam_pipeline.reader.epochs.planner import PassPlanner, Position
from beam_pipeline.reader.request import BatchRequest, Keywords


def shard(count, since=1, shape=(8, 8), record_bytes=32_000):
    return Shard(uuid.uuid4().hex, "train", shape, count, count * record_bytes, "", "", since)


def steps_of(groups, batch_size, is_streamed=False, **keywords):
    shards, unused = [shard for group in groups for shard in group], {"measured": {}, "fitted": {}, "counts": {}}
    buckets = Buckets.from_json({"buckets": [group[0].shape for group in groups]})
    about = {"settings": Settings(), "classes": [], "class_counts": {"train": []}, "mean": [], "std": [], **unused}
    files = {"shards": shards, "files": [], "digests": {}, "transform": ""}
    manifest = Manifest(format=FORMAT, version=1, buckets=buckets, **about, **files)
    given = Keywords("train", batch_size, **keywords)
    request = BatchRequest(manifest, given, own := given.groups(manifest), own.counts)
    return [
        planned.step for planned in PassPlanner(request, None, is_streamed).steps(Position(request.epoch or 0, 0, 0))
    ]
