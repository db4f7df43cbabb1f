"""Which files are found to be one picture, through the plain functions of the search."""

import functools
import io
import itertools
from collections import Counter

import alike
import kit
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from beam_pipeline.format.decisions import UNDECIDED
from beam_pipeline.imaging.decoding import headers
from beam_pipeline.imaging.decoding.glances import glance
from beam_pipeline.imaging.looks import graphs, hashes, linking, nearest, twins
from beam_pipeline.options.settings import Settings
from beam_pipeline.planning.look_alikes import candidates

SETTINGS = Settings()


def hashed(files):
    glances = [glance(file, headers.read_header(io.BytesIO(file), SETTINGS), SETTINGS, UNDECIDED) for file in files]
    return hashes.hashes_of(glances)


def clusters_of(keys, nodes):
    links = candidates.Links()
    links.add(list(linking.routed(keys, nodes)))
    found = links.clusters()
    return dict(zip(found.nodes.tolist(), found.roots.tolist(), strict=True))


def groups(files):
    """Positions, sorted."""
    found = hashed(files)
    searched = [at for at, look_hash in enumerate(found) if look_hash]
    keys = hashes.keys_in([found[at] for at in searched])
    roots = clusters_of(keys.reshape(-1, 2), np.repeat(searched, keys.shape[1]))
    clusters = [[at for at in roots if roots[at] == root] for root in set(roots.values())]
    return sorted(sorted(group.members) for group in twins.groups_of(found, twins.twin_pairs(found, clusters)))


def found_share(images, copy):
    """Fails if two of the images are joined."""
    found = groups([*(alike.saved(image, "BMP") for image in images), *map(copy, images)])
    assert all(group == [group[0], group[0] + len(images)] for group in found)
    return len(found) / len(images)


@pytest.fixture(scope="module")
def flowers():
    return [Image.open(path).convert("RGB") for path in sorted(kit.public("flowers").glob("*/*.jpg"))]


def test_the_copies_of_the_flowers_are_found_and_no_two_flowers_are_joined(flowers):
    """Each flower gets one kind of copy. The benchmark gives each all."""
    kinds = itertools.cycle(alike.COPIES.values())
    assert found_share(flowers, lambda image: next(kinds)(image)) >= 0.99


@pytest.mark.parametrize("edit", ["5% cropped from each edge", "on its side", "with a watermark"])
def test_most_edited_flowers_are_found(flowers, edit):
    assert found_share(flowers[::5], alike.EDITS[edit]) >= 0.9


@pytest.mark.parametrize("family", ["silhouettes", "pages", "forms", "X-rays"])
def test_pictures_that_are_much_alike_stay_apart_and_their_copies_are_found(family):
    kinds = itertools.cycle(alike.COPIES.values())
    assert found_share(list(map(alike.FAMILIES[family], range(45))), lambda image: next(kinds)(image)) >= 0.95


def test_the_scenes_of_a_fixed_camera_stay_apart():
    assert found_share(list(map(alike.scene, range(45))), alike.COPIES["half size"]) == 1


def test_a_small_object_tells_the_views_of_a_fixed_camera_apart():
    assert found_share(list(map(alike.passer_by, range(60))), alike.COPIES["quality 60"]) == 1


@pytest.mark.parametrize(("diameter", "copy"), [(0.8, "10% brighter"), (0.5, "grey"), (0.25, "half size")])
def test_round_objects_on_white_stay_apart_and_their_copies_are_found(flowers, diameter, copy):
    assert found_share([alike.on_white(it, diameter) for it in flowers[1::3]], alike.COPIES[copy]) >= 0.9


def test_a_dark_object_is_no_grey_copy_of_a_red_one(flowers):
    assert groups(alike.saved(alike.on_white(flowers[at])) for at in (237, 316)) == []


def test_frames_are_twins_or_not_whatever_their_company(flowers):
    found = hashed(alike.saved(flowers[0].resize((640, 400)).crop((at, 0, at + 480, 360))) for at in range(40))
    pairs = list(itertools.combinations(range(40), 2))
    assert 39 < len(near := twins.confirmed(found, pairs)) < 400 and near == twins.confirmed(found, pairs, are_few=True)


def test_signs_that_differ_in_one_digit_stay_apart_however_few_they_are():
    assert groups(alike.saved(alike.sign(limit)) for limit in range(20, 100, 10)) == []
    assert groups(alike.saved(alike.sign(limit)) for limit in (30, 70)) == []


def test_brighter_copies_of_grey_photos_are_found(flowers):
    assert found_share([it.convert("L") for it in flowers[::7]], alike.COPIES["10% brighter"]) >= 0.95


def test_real_scans_stay_apart():
    folders = ("annotations/voc/JPEGImages", "annotations/membrane/image", "annotations/membrane/label")
    images = [Image.open(path).convert("RGB") for folder in folders for path in sorted(kit.public(folder).iterdir())]
    assert found_share(images, alike.COPIES["resized to 70%"]) == 1


def test_near_blank_images_get_no_hash_to_compare():
    assert set(hashed(alike.saved(alike.near_blank(seed), "PNG") for seed in range(24))) == {hashes.BLANK}


def test_one_shape_in_other_colours_is_another_picture_unless_it_is_grey():
    shape = alike.leaf(0)
    red, green = (
        Image.composite(Image.new("RGB", shape.size, it), shape.convert("RGB"), shape) for it in ("#e33", "#1a2")
    )
    assert groups(map(alike.saved, (red, green))) == []
    assert groups(map(alike.saved, (red, red.convert("L")))) == [[0, 1]]


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_scan_is_found_whether_its_exif_turn_was_applied_or_lost(orientation):
    turned = alike.tagged(scan := alike.xray(0).resize((256, 200)), orientation)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(turned)))
    first, second = (hashes.opened([it]).luma for it in hashed([turned, alike.saved(upright)]))
    assert np.abs(first - second).max() < 20 < np.abs(first).mean() * 4
    assert groups([turned, alike.saved(scan)]) == groups([turned, alike.saved(upright)]) == [[0, 1]]


def test_every_format_and_repair_gives_the_same_picture():
    photo = alike.photo(0)
    deep = Image.fromarray(np.asarray(photo.convert("L"), np.uint16) * 257)
    files = [alike.saved(photo, name) for name in ("PNG", "GIF", "BMP", "WEBP", "TIFF", "AVIF", "PPM")]
    files += [alike.saved(photo.convert("CMYK")), alike.saved(photo.convert("RGBA"), "PNG"), alike.saved(deep, "PNG")]
    files += [alike.saved(photo, progressive=True), alike.saved(photo)[:-2], alike.saved(photo.resize((2400, 1800)))]
    assert groups([*files, alike.saved(alike.photo(1))]) == [list(range(len(files)))]


def test_a_hash_keeps_its_bytes_and_does_not_depend_on_its_company():
    """Datasets store hashes. Other processors may round a few numbers differently."""
    files = [alike.saved(alike.photo(seed), "PNG") for seed in range(5)]
    (alone,), together = hashed(files[:1]), hashed(files)
    assert alone == together[0]
    stored = (kit.ROOT / "tests/fixtures/look_hash.bin").read_bytes()
    assert (
        len(stored) == len(alone) and np.mean(np.frombuffer(stored, np.uint8) != np.frombuffer(alone, np.uint8)) < 0.02
    )


def test_a_crowd_is_searched_without_comparing_all_pairs(monkeypatch):
    compared, confirmed = [], twins.confirmed
    monkeypatch.setattr(nearest, "PART", 32)
    monkeypatch.setattr(
        twins, "confirmed", lambda every, pairs, **how: compared.extend(pairs) or confirmed(every, pairs, **how)
    )
    scans = list(map(alike.xray, range(200)))
    found = groups([*map(alike.saved, scans), *map(alike.COPIES["half size"], scans[:40])])
    assert found == [[at, at + 200] for at in range(40)] and len(compared) < 240 * 239 / 2 / 10


def test_many_copies_of_two_kinds_are_one_group_and_no_chain():
    photo = alike.photo(0)
    kinds = photo, alike.cropped(photo, *[0.05] * 4)
    found = hashed(alike.saved(image, quality=quality) for image in kinds for quality in range(60, 90))
    ((members, places),) = twins.groups_of(found, twins.twin_pairs(found, [range(60)]))
    assert len(members) == 60 and not places
    assert list(twins.kept_with_copies(found, list(range(60)))) == [list(range(60))]


def test_frames_are_a_chain_in_their_order_and_a_copy_has_the_place_of_its_frame():
    frames = alike.frames(0, 40)
    found = hashed([*map(alike.saved, frames), *map(alike.COPIES["quality 60"], frames)])
    ((members, places),) = twins.groups_of(found, twins.twin_pairs(found, [range(80)]))
    place = dict(zip(members, places, strict=True))
    assert [place[at] for at in range(40)] == [place[at + 40] for at in range(40)] and len(set(places)) == 40
    assert abs(np.corrcoef([place[at] for at in range(40)], range(40))[0, 1]) > 0.99


def test_a_thinned_chain_has_no_twins_and_each_dropped_frame_has_a_kept_one():
    found = hashed(map(alike.saved, alike.frames(0, 60)))
    sets = list(twins.kept_with_copies(found, np.random.default_rng(0).permutation(60).tolist()))
    assert sorted(at for members in sets for at in members) == list(range(60)) and 5 < len(sets) < 30
    assert not twins.confirmed(found, list(itertools.combinations([kept for kept, *_ in sets], 2)))
    pairs = [(copy, kept) for kept, *copies in sets for copy in copies]
    assert len(twins.confirmed(found, pairs)) == len(pairs)


@pytest.mark.parametrize("pixels_a_frame", [1, 3])
def test_the_search_in_a_pan_over_rows_of_windows_finds_what_all_pairs_would(pixels_a_frame):
    """Its detail repeats, so frames that are far apart have much the same frequencies."""
    view = Image.open(min(kit.public("camera/building").iterdir())).resize((1037, 778), Image.LANCZOS)
    lefts = range(0, 100 * pixels_a_frame, pixels_a_frame)
    found = hashed(alike.saved(view.crop((left, 100, left + 480, 460))) for left in lefts)
    pairs = twins.confirmed(found, list(itertools.combinations(range(100), 2)))
    assert [len(it.members) for it in twins.groups_of(found, twins.twin_pairs(found, [range(100)]))] == [100]
    assert twins.twins_among(found, np.arange(100) < 80).keys() == {late for early, late in pairs if early < 80 <= late}
    kept = {first for first, *_ in twins.kept_with_copies(found, list(range(100)))}
    assert len(kept) > 5 and not [pair for pair in pairs if kept.issuperset(pair)]


def test_near_keys_are_linked_among_many_whatever_the_blocks():
    rng = np.random.default_rng(0)
    keys = rng.integers(0, 2**64, (60_000, 2), np.uint64)
    flips = np.packbits(rng.random((5000, 128)) < 4 / 128, axis=1).view(np.uint64)
    keys[5000:10_000] = keys[:5000] ^ flips
    roots = clusters_of(keys, np.arange(len(keys)))
    assert len(roots) > 9950 and all(root == node % 5000 and node < 10_000 for node, root in roots.items())

    parts = [candidates.Links() for _ in range(7)]
    sent = [it for rows in np.array_split(rng.permutation(len(keys)), 3) for it in linking.routed(keys[rows], rows)]
    for at, part in enumerate(parts):
        part.add([it for it in sent if it.place % len(parts) == at])
    whole = functools.reduce(candidates.Links.update, parts).clusters()
    assert dict(zip(whole.nodes.tolist(), whole.roots.tolist(), strict=True)) == roots


def test_equal_keys_cost_one_link_each_and_weak_links_make_no_huge_cluster():
    rng = np.random.default_rng(0)
    assert len(linking.links_among(list(linking.routed(np.ones((20_000, 2), np.uint64), np.arange(20_000))))) == 19_999
    steps = np.argsort(rng.random((400, 128)), axis=1) < 18
    walk = np.packbits(np.logical_xor.accumulate(steps), axis=1).view(np.uint64)
    sizes = Counter(clusters_of(np.repeat(walk, 2, 0), np.arange(800)).values())
    assert sum(sizes.values()) == 800 and 2 < max(sizes.values()) <= 100


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=40))
def test_both_ways_to_find_connected_parts_agree(edges):
    roots = graphs.roots(31, *np.array(edges, np.intp).reshape(-1, 2).T)
    for part in graphs.parts(graphs.neighbours(edges), range(31)):
        assert {roots[node] for node in part} == {min(part)}
