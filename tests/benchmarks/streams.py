"""Streams and selections, where PyTorch is installed: `streams.py BENCHMARK FOLDER ROUNDS`.

FOLDER has the datasets `flowers`, `ten-million` and `by-class`, and `peers`. The store serves it as `bucket`.
"""

import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import peer_loaders
from loaders import BATCH, in_turn, ours

from beam_pipeline.reader import open_dataset

IN_A_NEW_PROCESS = """
import re, time
started = time.perf_counter()
from beam_pipeline.reader import open_dataset
{code}
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) // 1000
print(time.perf_counter() - started, peak)
"""


def in_new_processes(name, code, rounds):
    """Imports are timed too."""
    words = [sys.executable, "-c", IN_A_NEW_PROCESS.format(code=code)]
    seconds, peak = np.median([list(map(float, subprocess.check_output(words).split())) for _ in range(rounds)], 0)
    print(f"{name:60}{seconds:6.1f} s{peak:6.0f} MB")


def loader_epoch(place, **options):
    return ours(open_dataset(place, **options), normalize=False)


def streaming(folder, rounds):
    def epoch(place, **options):
        """In a fork, since litdata's workers hang if their parent has used obstore."""
        with ProcessPoolExecutor(1) as fork:
            return fork.submit(loader_epoch, place, **options).result()

    def cached():
        with tempfile.TemporaryDirectory(dir=folder) as cache:
            return epoch("s3://bucket/flowers", cache=cache, cache_mb=300)

    peers = peer_loaders.contenders(f"{folder}/peers", "bucket/peers")
    contenders = {name: partial(peer_loaders.count, batches) for name, batches in peers.items()}
    contenders |= {"loader, cache_mb=300": cached, "loader": partial(epoch, "s3://bucket/flowers")}
    in_turn(
        "An epoch of uint8 from the store",
        contenders | {"loader, from the disk": partial(epoch, f"{folder}/flowers")},
        rounds,
    )

    print("\nThe first batch from the store")
    for name in ("flowers", "ten-million"):
        in_new_processes(name, f"next(iter(open_dataset('s3://bucket/{name}').loader('train', {BATCH})))", rounds)
    for name in ("litdata", "WebDataset"):
        started, batches = time.perf_counter(), peers[name]()
        next(batches)
        print(f"{name + ', without imports':60}{time.perf_counter() - started:6.1f} s")
        peer_loaders.count(lambda rest=batches: rest)


def mixing(folder, rounds):
    """A batch's skew is the share of it that would have to change class to match its bucket."""
    print(f"\nFive classes from five builds\n{'':30}{'classes in a batch':>20}{'skew':>8}{'of 10 batches':>15}")
    loaders = {"true shuffle": open_dataset(f"{folder}/by-class").loader}
    for mib in (64, 16, 4):
        loaders[f"stream, {mib} MiB"] = partial(open_dataset("s3://bucket/by-class").loader, shuffle_bytes=mib << 20)
    for name, loader in loaders.items():
        batches = [(it["image"].shape[1:], it["label"]) for it in loader("train", BATCH, normalize=False, epoch=0)]
        counts, shapes = (
            np.array([np.bincount(labels, minlength=5) for _, labels in batches]),
            [it[0] for it in batches],
        )
        totals = {shape: counts[[it == shape for it in shapes]].sum(0) for shape in set(shapes)}
        excess = counts - np.array([totals[it] / totals[it].sum() for it in shapes]) * counts.sum(1, keepdims=True)
        skews = [np.abs(np.add.reduceat(excess, range(0, len(excess), n))).sum() / 2 / counts.sum() for n in (1, 10)]
        print(f"{name:30}{(counts > 0).sum(1).mean():20.2f}{skews[0]:8.1%}{skews[1]:15.1%}")


def selecting(folder, rounds):
    data = open_dataset(f"{folder}/flowers")
    tenth = data.select(np.random.default_rng(0).choice(data.table()["path"], data.count("train") // 10, replace=False))
    for framework in ("numpy", "torch"):
        contenders = {
            name: partial(ours, it, framework=framework) for name, it in (("a random tenth", tenth), ("all", data))
        }
        in_turn(
            f"An epoch for {framework}. The tenth's share of the time is 10% divided by its ratio", contenders, rounds
        )

    print("\nFrom ten million images, up to a loader")
    opening = f"import pyarrow.compute as pc; data = open_dataset('{folder}/ten-million')\n"
    for name, rows in {
        "by label": "pc.field('label') != 'roses'",
        "by size": "pc.field('width') > pc.field('height')",
        "without 10,000 paths": f"~pc.field('path').isin(open('{folder}/ten-million/paths').read().split()[:10_000])",
        "a list of a million paths": f"open('{folder}/ten-million/paths').read().split()",
    }.items():
        in_new_processes(name, f"{opening}data.select({rows}).loader()", rounds)

    started = time.perf_counter()
    data.folds(5)
    print(f"\nFive folds of the flowers, with the search for look-alikes: {time.perf_counter() - started:.0f} s")


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2], int(sys.argv[3]))
