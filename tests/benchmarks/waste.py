"""The waste on the image sizes of public datasets, and how long planning takes."""

import random
import statistics
import sys
import time
from collections import Counter
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "support"))

import numpy as np
from public_sizes import NAMES, read_sizes

from beam_pipeline.options.settings import Settings
from beam_pipeline.planning import baselines
from beam_pipeline.planning.buckets.choosing import plan_buckets
from beam_pipeline.planning.placement import Histogram, measure

SAMPLES = 10


def usage(counts, **options):
    histogram, settings = Histogram.of(counts), Settings(**options)
    return measure(histogram, plan_buckets(histogram, settings), settings)


def padding(counts, resolution):
    found = usage(counts, resolution=resolution)
    return f"{found.waste:.1%} in {len(found.bucket_counts)}, keeps {found.pixels_kept:.0%}"


def sampled(counts, size, resolution):
    if size >= counts.total():
        return ""
    sizes = list(counts.elements())
    found = [usage(Counter(random.Random(seed).sample(sizes, size)), resolution=resolution) for seed in range(SAMPLES)]
    least_kept, thinnest = min(it.pixels_kept for it in found), min(min(it.bucket_counts) for it in found)
    return f"{statistics.mean(it.waste for it in found):.1%} (keeps {least_kept:.1%}, {thinnest} in a bucket)"


def main(folder):
    sets = [read_sizes(Path(folder, f"{name}.csv")) for name in NAMES]

    def row(title, cell):
        print(" | ".join([title, *map(cell, sets)]), flush=True)

    print(" | ".join(["", *NAMES]))
    for resolution in (512, 256):
        row(f"Default at {resolution}", lambda counts, at=resolution: padding(counts, at))
        for size in (50, 250, 1000):
            row(f"  samples of {size}", lambda counts, size=size, at=resolution: sampled(counts, size, at))
    for options in ({"buckets": 8}, {"fit": "letterbox"}, {"fit": "crop"}, {"fit": "crop", "multiple": 64}):
        row(str(options), lambda counts, options=options: f"{usage(counts, **options).waste:.1%}")
    row("padded_batch", lambda counts: f"{baselines.padded_batch_waste(Histogram.of(counts), Settings()):.1%}")
    row("Square crop", lambda counts: f"{baselines.square_crop_waste(Histogram.of(counts)):.1%}")

    drawn = np.random.default_rng(0).lognormal(6.3, 0.7, (10**7, 2)).astype(int) + 1
    for counts in (*sets, *(Counter(zip(*drawn[:size].T.tolist(), strict=True)) for size in (10**5, 10**7))):
        start = time.perf_counter()
        plan_buckets(Histogram.of(counts), Settings())
        print(f"Planning {counts.total():,} images of {len(counts):,} sizes: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main(sys.argv[1])
