"""Splits, through the functions that the build and `plan` share."""

import random
from collections import Counter, defaultdict

import kit
from hypothesis import given
from hypothesis import strategies as st

from beam_pipeline.format.samples import Digests, Stored
from beam_pipeline.planning import duplicates, splits
from beam_pipeline.targets import Targets
from beam_pipeline.targets.boxes import Boxes

all_shares = st.sampled_from(
    [
        (("train", 0.8), ("val", 0.2)),
        (("train", 0.7), ("val", 0.15), ("test", 0.15)),
        (("train", 0.34), ("val", 0.33), ("test", 0.33)),
    ]
)


def new(label, number, sha256=None):
    return kit.sample(f"{label}/{number}", label=label, digests=Digests(sha256=sha256))


def deal(rows, shares, rare=frozenset()):
    """Deals each cell on its own, as separate workers do."""
    rows = duplicates.settle(rows, drop=False)
    counts, units, cells = splits.SplitCounts(), splits.units(rows, rare), defaultdict(list)
    counts.add(rows, rare)
    quotas = splits.quotas(counts, shares)
    for unit in units:
        cells[quotas.cell(unit)].append(unit)
    ranks = splits.CellCounts({cell: len(members) for cell, members in cells.items()}).first_ranks()
    dealt = [row for members in cells.values() for row in quotas.assign(members, ranks)]
    return sorted(dealt + [row for row in rows if row.split], key=lambda row: row.path), cells


def assert_stratified(rows, shares, slack):
    totals, counts = Counter(row.label for row in rows), Counter((row.label, row.split) for row in rows)
    for label, total in totals.items():
        for split, share in shares:
            assert abs(counts[label, split] - share * total) <= slack


@given(st.lists(st.integers(1, 60), min_size=1, max_size=5), all_shares)
def test_each_class_is_within_one_image_in_any_order(sizes, shares):
    rows = [new(f"c{label}", number) for label, size in enumerate(sizes) for number in range(size)]
    dealt, _ = deal(rows, shares)
    assert_stratified(dealt, shares, 1)
    assert {row.label for row in dealt if row.split == "train"} == {row.label for row in rows}
    assert dealt == deal(random.Random(0).sample(rows, len(rows)), shares)[0]


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 60)), min_size=1, max_size=120), all_shares)
def test_identical_files_never_straddle(files, shares):
    dealt, _ = deal([new(label, number, str(content)) for number, (label, content) in enumerate(files)], shares)
    assert len({(row.sha256, row.split) for row in dealt}) == len({row.sha256 for row in dealt})
    assert_stratified(dealt, shares, max(Counter(content for _, content in files).values()))


@given(st.lists(st.integers(1, 9), min_size=2, max_size=12), all_shares)
def test_later_files_fill_the_shortfall_and_move_nothing(arrivals, shares):
    rows = []
    for count in arrivals:
        dealt, _ = deal(rows + [new("a", len(rows) + number) for number in range(count)], shares)
        assert set(rows) <= set(dealt)
        assert_stratified(dealt, shares, 1)
        rows = [row._replace(stored=Stored(()), change=None) for row in dealt]


def test_a_huge_class_is_cut_into_small_cells():
    shares = (("train", 0.9), ("val", 0.1))
    dealt, cells = deal([new("huge", number) for number in range(30_000)], shares)
    assert max(map(len, cells.values())) < 1.2 * splits.CELL_UNITS
    assert Counter(row.split for row in dealt) == {"train": 27_000, "val": 3_000}


@given(st.lists(st.lists(st.sampled_from("ab"), min_size=1, max_size=9), min_size=1, max_size=60), all_shares)
def test_whole_groups_meet_the_shares_to_within_two_groups(groups, shares):
    images = [(str(group), at, label) for group, labels in enumerate(groups) for at, label in enumerate(labels)]
    rows = [kit.sample(f"{group}/{at}", targets=Targets(label, group=group)) for group, at, label in images]
    dealt, _ = deal(rows, shares)
    assert len({(row.targets.group, row.split) for row in dealt}) == len(groups)
    counts = Counter(row.split for row in dealt)
    assert all(abs(counts[split] - share * len(rows)) <= 2 * max(map(len, groups)) for split, share in shares)


@given(st.lists(st.integers(3, 9), min_size=1, max_size=6), st.integers(100, 300))
def test_every_split_gets_each_rare_object_and_keeps_its_share(rare_counts, count):
    names = [("common", f"rare {at}") for at, times in enumerate(rare_counts) for _ in range(times)]
    names += [("common",)] * (count - len(names))
    rows = [new("", at)._replace(targets=Targets(boxes=Boxes(own))) for at, own in enumerate(names)]
    shares = (("train", 0.8), ("val", 0.1), ("test", 0.1))
    images = Counter(name for row in rows for name in splits.spread_classes(row.targets.boxes, ()))
    dealt, _ = deal(rows, shares, splits.rare_classes(images, shares))
    assert len({(name, row.split) for row in dealt for name in row.targets.boxes.names}) == 3 * len(images)
    assert_stratified(dealt, shares, 1)


def test_many_rare_classes_leave_room_for_the_common_one_and_for_empty_images():
    names = [(f"rare {at // 4}",) for at in range(200)] + [("common",)] * 200 + [()] * 20
    rows = [new("", at)._replace(targets=Targets(boxes=Boxes(own))) for at, own in enumerate(names)]
    shares = (("train", 0.8), ("val", 0.1), ("test", 0.1))
    images = Counter(name for row in rows for name in splits.spread_classes(row.targets.boxes, ()))
    dealt, _ = deal(rows, shares, splits.rare_classes(images, shares))
    found = Counter((row.targets.boxes.names, row.split) for row in dealt)
    assert all(found[("common",), split] >= 9 and found[(), split] for split, _ in shares)
    assert_stratified(dealt, shares, 1)
