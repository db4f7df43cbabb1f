from collections import Counter

import kit

from beam_pipeline.format.manifest import Shard, ShardEntry
from beam_pipeline.options.settings import Settings
from beam_pipeline.planning.shards import MOST_RECORDS, OldShard, ShardCounts, plan_shards

BUCKETS = [(64, 64)]


def plan_for(images, size, old=()):
    counts = ShardCounts(Counter({("train", 0): images}), Counter({("train", 0): size}))
    counts.add_shards(old, Settings())
    return plan_shards(counts, BUCKETS, Settings())


def test_a_hundred_small_runs_leave_a_few_shards_and_copy_little():
    shards, copied = [], 0
    for version in range(1, 101):
        old = [OldShard(ShardEntry(shard, "")) for shard in shards]
        plan = plan_for(10, 10_000, old)
        assert plan.task_counts == {("train", 0): 1}
        shards = [
            *(kept.entry.shard for kept in old if not plan.merges(kept)),
            Shard(f"v{version}", "train", BUCKETS[0], plan.images, plan.images * 1000, "", "", version),
        ]
        copied += plan.images - 10
        assert len(shards) <= 4
    assert sum(shard.count for shard in shards) == 1000
    assert copied < 10 * 1000


def test_no_task_is_hot_when_a_hundred_million_images_share_a_bucket():
    plan = plan_for(10**8, 1e11)
    assert 10**8 / plan.task_counts["train", 0] <= MOST_RECORDS
    rows = (kit.sample(f"{number % 2}/{number}.jpg", split="train", bucket=0) for number in range(100_000))
    assert max(Counter(map(plan.task, rows)).values()) < 3 * 100_000 / plan.task_counts["train", 0]
