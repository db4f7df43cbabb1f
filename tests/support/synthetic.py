"""Samples and shards that are as varied as real ones, with no file behind them."""

import random

import kit

from beam_pipeline.format.buckets import Buckets
from beam_pipeline.format.manifest import Shard, ShardEntry
from beam_pipeline.format.samples import Digests, Source, Stored
from beam_pipeline.planning.shards import OldShard

BUCKETS = Buckets(tuple((16 * number, 512 - 16 * number) for number in range(8, 24)))


def listed(count, seed=0):
    """Folders of 1,300 files, as ImageNet has."""
    rng = random.Random(seed)
    for number in range(count):
        folder = f"n{1440764 + 977 * (number // 1300):08d}"
        path = f"train/{folder}/{folder}_{rng.randrange(10**5)}{number % 1300}.JPEG"
        yield Source(path, rng.randrange(20_000, 300_000), 1_700_000_000 * 10**9 + rng.randrange(10**15))


def new_images(count, seed=0):
    rng = random.Random(seed)
    for source in listed(count, seed):
        size, digests = (rng.randrange(200, 500), 500), Digests(rng.getrandbits(63))
        yield kit.sample("", size, source.path[6:15], "train", rng.randrange(16), source=source, digests=digests)


def stored_images(count, seed=0):
    """Shards of 4,000, each of which mixes all classes."""
    rng = random.Random(seed)
    images = list(new_images(count, seed))
    rng.shuffle(images)
    for number, image in enumerate(images):
        sums = tuple(rng.randrange(10**digits) for digits in (7, 7, 7, 9, 9, 9))
        shard = f"shards/train-256x256-{number // 4000:020x}.tfrecord"
        stored = Stored(sums, (), shard, number % 4000 * 32_000 + rng.randrange(999), rng.randrange(20_000, 50_000))
        yield image.with_sha256(rng.randbytes(32).hex())._replace(stored=stored, change=None)


def old_shards(count):
    rng = random.Random(0)
    for number in range(count):
        digest, part, (height, width) = rng.randbytes(32).hex(), rng.randbytes(32).hex(), BUCKETS[number % 16]
        path, size = f"shards/train-{height}x{width}-{digest[:20]}.tfrecord", rng.randrange(90, 110) * 10**6
        shard = Shard(path, "train", (height, width), 3000, size, digest, f"files/{part[:20]}.parquet")
        yield OldShard(ShardEntry(shard, part))
