import itertools
import math
import random
from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from public_sizes import NAMES, public_sizes

from beam_pipeline.format.buckets import Buckets
from beam_pipeline.options.settings import Settings
from beam_pipeline.planning import baselines
from beam_pipeline.planning.buckets.choosing import plan_buckets
from beam_pipeline.planning.placement import Histogram, measure, place

sides = st.one_of(st.integers(1, 700), st.integers(1, 30_000))
histograms = st.dictionaries(st.tuples(sides, sides), st.integers(1, 10**6), min_size=1, max_size=30)
MOST_PADDING = dict(zip(NAMES, [(12, 6), (4, 3), (7, 4), (10, 7), (2, 3)], strict=True))  # percent, at 512 and 256


class Planned(NamedTuple):
    buckets: Buckets
    images: list  # in each bucket
    waste: float
    kept: float
    losses: list  # of each image, the greatest first


def planned(counts, **options):
    """The figures come from where each image is placed. Checks what `pad` promises for each."""
    settings = Settings(**options)
    buckets, budget = plan_buckets(Histogram.of(counts), settings), settings.resolution**2
    positions, stored = place(list(counts), buckets, settings)
    images, losses, computed, real, budgeted = [0] * len(buckets), Counter(), 0, 0, 0
    for ((height, width), count), at, (h, w) in zip(counts.items(), positions, stored.tolist(), strict=True):
        (bucket_h, bucket_w), scale = buckets[at], min(1, math.sqrt(budget / (height * width)))
        full = max(1, int(height * scale + 1e-6)) * max(1, int(width * scale + 1e-6))
        assert 1 <= h <= bucket_h and 1 <= w <= bucket_w
        if settings.fit == "pad":
            assert h <= height and w <= width and h * w <= 1.05 * budget
            assert (h - 1) / height <= (w + 1) / width and (w - 1) / width <= (h + 1) / height  # the aspect, to a pixel
            if scale == 1 and max(height, width) <= 4 * settings.resolution and not settings.buckets:
                assert (h, w) == (height, width)
        aspects = sorted([height * bucket_w, width * bucket_h])
        losses[1 - h * w / full if settings.fit == "pad" else 1 - aspects[0] / aspects[1]] += count
        images[at] += count
        computed, real, budgeted = computed + count * bucket_h * bucket_w, real + count * h * w, budgeted + count * full
    waste = 1 - real / computed if settings.pads else sum(loss * n for loss, n in losses.items()) / sum(images)
    usage = measure(Histogram.of(counts), buckets, settings)
    assert (usage.waste, usage.bucket_counts) == (pytest.approx(waste), images) and min(images) > 0
    assert usage.pixels_kept == (pytest.approx(real / budgeted) if settings.fit == "pad" else None)
    worst = itertools.chain.from_iterable(itertools.repeat(*pair) for pair in sorted(losses.items(), reverse=True))
    return Planned(buckets, images, waste, real / budgeted, list(itertools.islice(worst, 100)))


@pytest.mark.parametrize("name", NAMES)
def test_padding_with_default_options(name):
    for resolution, limit in zip((512, 256), MOST_PADDING[name], strict=True):
        found = planned(public_sizes(name), resolution=resolution)
        assert 100 * found.waste <= limit and found.kept >= 0.93 and min(found.images) >= 12, resolution


@pytest.mark.parametrize(
    ("count", "most_waste", "of_padded_batch"), [(50, 0.45, 0.8), (250, 0.2, 0.45), (1000, 0.1, 0.25)]
)
@pytest.mark.parametrize("name", NAMES)
def test_random_samples(name, count, most_waste, of_padded_batch):
    sizes, rng = list(public_sizes(name).elements()), random.Random(count)
    for resolution in (512, 512, 256, 256):
        counts = Counter(rng.sample(sizes, count) if count < len(sizes) else rng.choices(sizes, k=count))
        found = planned(counts, resolution=resolution)
        assert found.kept >= 0.93 and min(found.images) >= 12
        baseline = baselines.padded_batch_waste(Histogram.of(counts), Settings(resolution=resolution))
        assert found.waste <= min(most_waste, of_padded_batch * baseline)


@pytest.mark.parametrize(
    ("fit", "multiple", "limits"),
    [
        ("crop", 16, (1.8, 0.9, 1.2, 2.1, 0)),
        ("crop", 64, (3.6, 2.3, 3.1, 3.7, 3.6)),
        ("letterbox", 16, (1.8, 0.9, 1.2, 2.1, 0)),
    ],
)
def test_waste_of_the_other_fits(fit, multiple, limits):
    for name, limit in zip(NAMES, limits, strict=True):
        found = planned(public_sizes(name), fit=fit, multiple=multiple)
        assert 100 * found.waste <= limit and min(found.images) >= 12, name


def test_the_baseline_is_that_of_padded_batch():
    histogram = Histogram.of(public_sizes("flowers-3670"))
    assert baselines.padded_batch_waste(histogram, Settings()) == pytest.approx(0.469, abs=0.01)


def test_a_large_image_is_scaled_to_its_bucket():
    buckets, settings = Buckets(((112, 112), (384, 512), (432, 576), (576, 432), (704, 704)), True), Settings()
    expected = {
        (300, 400): (1, 300, 400),
        (500, 500): (4, 500, 500),  # within the budget, so it keeps its size at any cost
        (1944, 2592): (2, 432, 576),
        (2000, 3000): (2, 384, 576),
        (2592, 1944): (3, 576, 432),
        (3000, 3000): (4, 524, 524),
        (500, 2000): (4, 176, 704),  # and not to the thumbnails' bucket, although that has fewer pixels of padding
        (100, 900): (4, 78, 704),  # within the budget, but no bucket contains it
    }
    positions, stored = place(list(expected), buckets, settings)
    assert [(at, *size) for at, size in zip(positions, stored.tolist(), strict=True)] == list(expected.values())
    alone = Buckets(((704, 704),), True)
    assert place([(3000, 3000), (520, 520)], alone, settings).stored.tolist() == [[524, 524], [520, 520]]
    assert place([(3000, 3000), (520, 520)], Buckets(alone.shapes), settings).stored.tolist() == [[512, 512]] * 2


def test_a_few_panoramas_get_a_bucket_that_smaller_images_fill():
    found = planned({(240, 320): 400, (336, 512): 400, (200, 300): 6, (200, 1000): 7})
    assert (found.buckets.shapes, found.images) == (((240, 320), (336, 512), (208, 1008)), [400, 400, 13])
    assert found.buckets.feeders == ((208, 304, 2),)


@pytest.mark.parametrize(
    ("counts", "images"),
    [
        ({(96, 96): 5000, (512, 512): 5}, [5000, 5]),  # one bucket would be 96% padding
        ({(224, 224): 100_000, (256, 256): 3}, [100_000, 3]),
        ({(224, 224): 100, (240, 240): 3}, [103]),
        ({(96, 96): 50, (80, 96): 5}, [55]),
        ({(333, 500): 45, (500, 333): 5}, [50]),
    ],
)
def test_a_thin_bucket_stays_only_where_filling_it_would_waste_much(counts, images):
    assert planned(counts).images == images


def test_a_thin_bucket_that_nothing_can_fill_is_no_larger_than_its_images():
    assert planned({(333, 500): 1000, (500, 333): 11}).buckets.shapes == ((512, 336), (336, 512))


@pytest.mark.parametrize("count", [15, 20, 30])
def test_a_few_ordinary_photos_get_no_thin_bucket(count):
    for name, seed in itertools.product(NAMES, range(3)):
        images = planned(Counter(random.Random(seed).sample(list(public_sizes(name).elements()), count))).images
        assert min(images) >= 12


@pytest.mark.parametrize(
    ("size", "portraits"), [((3000, 4000), 5), ((3000, 4000), 8), ((3000, 4000), 11), ((2000, 3000), 3)]
)
def test_a_crop_rather_has_a_thin_bucket_than_spoils_the_portraits(size, portraits):
    assert planned({size: 50 - portraits, size[::-1]: portraits}, fit="crop").losses[0] < 0.02


def test_a_given_number_of_buckets_goes_by_waste_alone():
    assert planned({(96, 96): 50, (80, 96): 5}, buckets=2).images == [50, 5]
    wastes = [planned(public_sizes("web-301"), buckets=count).waste for count in (1, 2, 4, 8, 16, 32)]
    assert wastes == sorted(wastes, reverse=True) and wastes[-1] < 0.04


def test_large_images_are_not_shrunk_to_save_a_bucket():
    found = planned({(100, 100): 2000, (3000, 4000): 15})
    assert found.images == [2000, 15] and found.losses[0] < 0.07


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("multiple", [16, 64])
def test_a_crop_of_few_varied_images_spares_the_portraits(seed, multiple):
    rng = random.Random(seed)
    aspects = [*(rng.uniform(1.2, 1.8) for _ in range(40)), *(rng.uniform(0.62, 0.8) for _ in range(11))]
    found = planned(Counter((900, round(900 * aspect)) for aspect in aspects), fit="crop", multiple=multiple)
    assert found.losses[0] < 0.4 and found.waste < 0.12 and min(found.images) >= 12


def test_a_crop_weighs_the_worst_loss_as_well_as_the_mean():
    counts = {(600, 800): 9970, (800, 600): 30}
    assert planned(counts, fit="crop").losses[0] < 0.02  # although the mean gains only a tenth of a point
    found = planned({(600, 900): 28, (900, 600): 22}, fit="crop", buckets=1)
    assert found.losses[0] < 0.4  # 3 by 2 would cut less on average, but 56% from each portrait


@pytest.mark.parametrize("count", [None, 1, 2, 16])
@pytest.mark.parametrize("fit", ["pad", "crop"])
def test_one_strip_blows_up_no_bucket(fit, count):
    counts = public_sizes("flowers-3670")
    with_strip, without = (planned(it, fit=fit, buckets=count) for it in (counts + Counter([(10, 20_000)]), counts))
    assert with_strip.waste < without.waste + 0.005


def test_many_strips_get_a_bucket():
    assert (16, 2048) in planned({(40, 5200): 500, (200, 200): 500}).buckets


@pytest.mark.parametrize("options", [{}, {"multiple": 1}, {"resolution": 256}, {"fit": "crop"}], ids=str)
def test_more_sizes_than_groups_keep_the_promises_and_waste_about_as_much_as_a_tenth_of_them(options):
    drawn = np.random.default_rng(0).lognormal(6, 0.4, (30_000, 2)).astype(int).tolist()
    everything, part = (planned(Counter(map(tuple, sizes)), **options) for sizes in (drawn, drawn[:3000]))
    assert everything.waste == pytest.approx(part.waste, abs=0.02)
    assert min(everything.images) >= 12 and (everything.kept >= 0.93 or "fit" in options)


@given(
    histograms,
    st.sampled_from(["pad", "crop", "letterbox"]),
    st.sampled_from([1, 16, 64]),
    st.sampled_from([None, 1, 2, 5]),
)
def test_plans_keep_their_bounds(counts, fit, multiple, most):
    settings = Settings(fit=fit, resolution=256, multiple=multiple, buckets=most)
    buckets = planned(counts, fit=fit, resolution=256, multiple=multiple, buckets=most).buckets
    assert buckets == plan_buckets(Histogram.of(dict(reversed(counts.items()))), settings)
    assert 1 <= len(buckets) <= (most or 32) and Buckets.from_json(buckets.to_json()) == buckets
    for height, width in buckets:
        assert height % multiple == width % multiple == 0 and max(height, width) <= 1024
        assert height * width <= 2 * 256**2 if fit == "pad" else 0.8 <= height * width / 256**2 <= 1
    bucket, stored = place(list(counts), buckets, settings)
    if fit == "letterbox":  # one side fills the bucket, and the other keeps the aspect to the nearest pixel
        scales = (np.array(buckets)[bucket] / list(counts)).min(1, keepdims=True)
        assert (stored == np.array(buckets)[bucket]).any(1).all()
        assert np.abs(stored - np.maximum(scales * list(counts), 1)).max() <= 0.5 + 1e-5
    if fit == "pad" and not buckets.feeders:
        for size, position in zip(counts, bucket, strict=True):
            areas = [h * w for h, w in buckets if h >= size[0] and w >= size[1]]
            if areas and size[0] * size[1] <= 256**2:
                assert np.prod(buckets[position]) == min(areas)


photo_sides = st.integers(40, 3000)


@given(st.dictionaries(st.tuples(photo_sides, photo_sides), st.integers(1, 40), min_size=1, max_size=40))
def test_any_photos_keep_most_of_the_budgets_pixels(counts):
    counts = {size: count for size, count in counts.items() if max(size) <= 8 * min(size)} or {(50, 50): 1}
    assert planned(counts, resolution=256).kept >= 0.93
