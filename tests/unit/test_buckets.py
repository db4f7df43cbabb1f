import csv
import itertools
import random
from collections import Counter

import kit
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_pipeline.options.limits import covering_shapes
from beam_pipeline.options.settings import Settings
from beam_pipeline.planning import baselines
from beam_pipeline.planning.buckets import plan_buckets
from beam_pipeline.planning.dataset import ImageCounts
from beam_pipeline.planning.placement import Histogram, measure, place

sides = st.one_of(st.integers(1, 700), st.integers(1, 30_000))
histograms = st.dictionaries(st.tuples(sides, sides), st.integers(1, 10**6), min_size=1, max_size=30)


def public_sizes(name):
    with (kit.ROOT / f"tests/fixtures/sizes/{name}.csv").open() as file:
        return {(int(row["height"]), int(row["width"])): int(row["count"]) for row in csv.DictReader(file)}


def waste_by_hand(counts, buckets, fit):
    lost = whole = 0
    for (height, width), count in counts.items():
        if fit == "pad":
            scale = min(1, 512 / (height * width) ** 0.5)
            height, width = int(height * scale + 1e-6), int(width * scale + 1e-6)
            area = min(h * w for h, w in buckets if h >= height and w >= width)
            lost, whole = lost + count * (area - height * width), whole + count * area
        elif fit == "letterbox":
            h, w = max(buckets, key=lambda hw: min(hw[1] / hw[0] * height / width, hw[0] / hw[1] * width / height))
            scale = min(h / height, w / width)
            area = int(height * scale + 0.500001) * int(width * scale + 0.500001)
            lost, whole = lost + count * (h * w - area), whole + count * h * w
        else:
            kept = max(min(w / h * height / width, h / w * width / height) for h, w in buckets)
            lost, whole = lost + count * (1 - kept), whole + count
    return lost / whole


@pytest.mark.parametrize(
    ("fit", "multiple", "limits"),
    [
        ("pad", 16, (14.0, 9.2, 4.0)),
        ("crop", 16, (2.3, 0.9, 0.7)),
        ("crop", 64, (3.5, 2.7, 2.2)),
        ("letterbox", 16, (3, 3, 3)),
    ],
)
def test_waste_on_public_datasets(fit, multiple, limits):
    settings = Settings(fit=fit, multiple=multiple, buckets=16)
    for name, limit in zip(("caltech101", "imagenet-1000", "flowers-3670"), limits, strict=True):
        counts = public_sizes(name)
        buckets = plan_buckets(Histogram.of(counts), settings)
        waste = measure(Histogram.of(counts), buckets, settings).waste
        assert len(buckets) <= 16
        assert waste == pytest.approx(waste_by_hand(counts, buckets, fit))
        assert 100 * waste <= limit, name


def test_more_sizes_than_the_planner_judges_by_all_fit_and_waste_about_as_much_as_a_tenth_of_them():
    drawn = np.random.default_rng(0).lognormal(6, 0.4, (30_000, 2)).astype(int).tolist()
    everything, part = (Histogram.of(Counter(map(tuple, sizes))) for sizes in (drawn, drawn[:3000]))
    settings = Settings(buckets=8, multiple=4)
    buckets = plan_buckets(everything, settings)
    ours, for_the_part = measure(everything, buckets, settings), measure(part, plan_buckets(part, settings), settings)
    positions, stored = place(everything.sizes, buckets, settings)
    assert len(everything.sizes) > 20_000 and len(buckets) == 8 and (stored <= np.array(buckets)[positions]).all()
    assert ours.waste == pytest.approx(for_the_part.waste, abs=0.02)


def test_the_default_is_the_fewest_buckets_within_a_point_of_sixteen():
    histogram = Histogram.of(public_sizes("flowers-3670"))

    def waste(count):
        return measure(histogram, plan_buckets(histogram, Settings(buckets=count)), Settings()).waste

    chosen = len(plan_buckets(histogram, Settings()))
    assert waste(chosen) <= waste(16) + 0.01 < waste(chosen - 1)
    assert baselines.padded_batch_waste(histogram, Settings()) == pytest.approx(0.469, abs=0.01)


def auto_plan(sizes, settings):
    """The train images in each bucket, and the usage, when four of five images are in train."""
    counts = ImageCounts()
    samples = [kit.sample(str(n), size, split="train" if n % 5 else "val") for n, size in enumerate(sizes)]
    counts.add(samples, settings)
    buckets = counts.plan(settings).buckets
    in_train = measure(Histogram.of(counts.train_sizes), buckets, settings).bucket_counts
    return in_train, measure(Histogram.of(counts.sizes), buckets, settings)


@pytest.mark.parametrize("fit", ["pad", "crop"])
def test_the_default_seldom_leaves_a_bucket_too_thin_for_a_batch(fit):
    rng, thinnest = random.Random(0), []
    for name in ("caltech101", "imagenet-1000", "flowers-3670"):
        sizes = list(Counter(public_sizes(name)).elements())
        for count in (245, 500, 900, len(sizes)):
            in_train, usage = auto_plan(rng.sample(sizes, count), Settings(fit=fit))
            thinnest.append(min(in_train))
            assert usage.shrunk_to_fit == 0
        whole = Histogram.of(Counter(sizes))
        assert usage.waste <= measure(whole, plan_buckets(whole, Settings(fit=fit)), Settings(fit=fit)).waste + 0.05
    assert sum(count < 32 for count in thinnest) <= 2 and min(thinnest) > 1, thinnest


def test_a_thin_bucket_stays_where_filling_it_would_cost_too_much():
    in_train, usage = auto_plan([(96, 96)] * 5000 + [(512, 512)] * 5, Settings())
    assert (in_train, usage.waste, usage.shrunk_to_fit) == ([4000, 4], 0, 0)


def test_a_given_number_of_buckets_goes_by_waste_alone():
    sizes = [(96, 96)] * 50 + [(80, 96)] * 5
    assert (auto_plan(sizes, Settings())[0], auto_plan(sizes, Settings(buckets=2))[0]) == ([44], [40, 4])


@pytest.mark.parametrize("count", [None, 1, 2, 16])
@pytest.mark.parametrize("fit", ["pad", "crop"])
def test_one_strip_blows_up_no_bucket(fit, count):
    counts, settings = public_sizes("flowers-3670"), Settings(fit=fit, buckets=count)
    with_strip = Histogram.of(counts | {(10, 20_000): 1})
    assert plan_buckets(with_strip, settings) == plan_buckets(Histogram.of(counts), settings)


def test_many_strips_get_a_bucket():
    assert (16, 2048) in plan_buckets(Histogram.of({(40, 5200): 500, (200, 200): 500}), Settings())


@given(histograms, st.sampled_from(["pad", "crop", "letterbox"]), st.sampled_from([1, 16, 64]), st.integers(1, 6))
def test_plans_keep_their_bounds(counts, fit, multiple, most):
    settings = Settings(fit=fit, resolution=256, multiple=multiple, buckets=most)
    buckets = plan_buckets(Histogram.of(counts), settings)
    assert buckets == plan_buckets(Histogram.of(dict(reversed(counts.items()))), settings)
    assert 1 <= len(buckets) <= most
    for height, width in buckets:
        assert height % multiple == width % multiple == 0 and max(height, width) <= 1024
        assert height * width <= 2 * 256**2 if fit == "pad" else 0.8 <= height * width / 256**2 <= 1
    bucket, stored = place(list(counts), buckets, settings)
    assert (stored >= 1).all() and (stored <= np.array(buckets)[bucket]).all()
    if fit == "letterbox":  # one side fills the bucket, and the other keeps the aspect to the nearest pixel
        scales = (np.array(buckets)[bucket] / list(counts)).min(1, keepdims=True)
        assert (stored == np.array(buckets)[bucket]).any(1).all()
        assert np.abs(stored - np.maximum(scales * list(counts), 1)).max() <= 0.5 + 1e-5
    if fit == "pad":
        assert (stored <= list(counts)).all() and (stored.prod(1) <= 256**2).all()
        for size, kept, position in zip(counts, stored.tolist(), bucket, strict=True):
            areas = [h * w for h, w in buckets if h >= size[0] and w >= size[1]]
            if areas and size[0] * size[1] <= 256**2:
                assert tuple(kept) == size and np.prod(buckets[position]) == min(areas)


@given(histograms)
def test_crop_plans_are_optimal(counts):
    settings = Settings(fit="crop", resolution=64, multiple=16, buckets=2)
    best = min(waste_by_hand(counts, pair, "crop") for pair in itertools.combinations(covering_shapes(64, 16), 2))
    assert waste_by_hand(counts, plan_buckets(Histogram.of(counts), settings), "crop") == pytest.approx(best, abs=1e-6)
