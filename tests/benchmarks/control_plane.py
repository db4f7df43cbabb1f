"""What the job's bookkeeping costs at sizes that no small machine can build, on synthetic samples and shards."""

import gc
import pickle
import sys
import time
import tracemalloc
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "support"))

import synthetic

from beam_pipeline.format.manifest import Manifest
from beam_pipeline.format.samples import Sample
from beam_pipeline.options.settings import Settings
from beam_pipeline.pipeline.elements import Listed
from beam_pipeline.pipeline.flow.steps import Sender
from beam_pipeline.pipeline.request import Request
from beam_pipeline.pipeline.run import Run
from beam_pipeline.pipeline.sizes import BlockSizes, Partitions
from beam_pipeline.pipeline.stages.read_headers import _by_path
from beam_pipeline.pipeline.writing.manifests import make_manifest
from beam_pipeline.planning.changes import PREVIOUS, compare
from beam_pipeline.planning.dataset import DatasetPlan
from beam_pipeline.planning.shards import ShardCounts, plan_shards
from beam_pipeline.planning.statistics import ExportedGraph, Moments
from beam_pipeline.planning.summary import Summary

TOTALS = (35_000, 10**6, 10**8)
SENT = 400_000


def shuffle_cost(samples, total, bundle):
    """Bytes and microseconds a sample, from the sender to the receiver, when the whole job has `total` samples."""
    sender = Sender(Listed, _by_path)
    size, started = 0, time.process_time()
    for part in Listed.of(samples, bundle):
        sender.start_bundle()
        sent = [
            pair for block in Listed.of(part, 2000) for pair in sender.process(block, Partitions(BlockSizes(), total))
        ]
        for _, packed in sent + list(sender.finish_bundle()):
            size += len(packed)
            Listed.unpack(packed)
    return size / len(samples), (time.process_time() - started) / len(samples) * 1e6


def shuffles():
    kinds = {
        "listed": [Sample(source) for source in synthetic.listed(SENT)],
        "new image": list(synthetic.new_images(SENT)),
        "stored image": list(synthetic.stored_images(SENT)),
    }
    gc.freeze()  # a job never holds this many at once
    print(f"\nBytes and microseconds a sample in a shuffle\n{'':34}" + "".join(f"{total:>16,}" for total in TOTALS))
    for bundle in (SENT, 4000):
        for name, samples in kinds.items():
            costs = (shuffle_cost(samples, total, bundle) for total in TOTALS)
            print(f"{f'{name}, bundles of {bundle:,}':34}" + "".join(f"{size:10.0f}{us:6.0f}" for size, us in costs))


def peak_mb(work, *arguments):
    tracemalloc.start()
    work(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def largest_groups():
    print("\nOne worker's group in an update's join with the listing")
    for total in TOTALS:
        old = Listed(
            s._replace(change=PREVIOUS)
            for s in synthetic.stored_images(total // Partitions(BlockSizes(), total).count())
        )
        packed = Listed(old + [Sample(sample.source) for sample in old]).pack()
        megabytes = peak_mb(lambda p=packed: compare(Listed.unpack(p), False, list))
        print(f"{total:>12,}: {len(old):,} images, {megabytes:.0f} MB")


def commits():
    print("\nShards: side inputs before the commit; and the commit's manifest, made, written and read")
    summary, settings = Summary(), Settings()
    run = Run(Request(None, None, {}, settings), "")
    summary.add(images := list(synthetic.stored_images(1000)))
    dataset = DatasetPlan([f"n{number:08d}" for number in range(1000)], synthetic.BUCKETS)
    graph = ExportedGraph("t", Moments([0] * 3, [1] * 3), {})

    def commit(shards):
        data = make_manifest(run, summary, dataset, graph, [old.entry for old in shards], []).to_bytes()
        return len(data), Manifest.parse(data, "")

    for count in (1000, 100_000):
        shards, counts = list(synthetic.old_shards(count)), ShardCounts()
        counts.add_shards(shards, settings)
        counts.add_images(images, settings)
        started = time.process_time()
        size, manifest = commit(shards)
        seconds = time.process_time() - started
        sides = manifest.overview(), plan_shards(counts, dataset.buckets, settings)
        print(
            f"{count:>12,}: {len(pickle.dumps(sides)) / 1e3:.0f} kB with 1,000 classes; "
            f"{size / 1e6:.1f} MB, {seconds:.1f} s, {peak_mb(commit, shards):.0f} MB of memory"
        )


if __name__ == "__main__":
    shuffles()
    largest_groups()
    commits()
