"""The loader's order: the plan of an epoch, the count of passes, and resuming."""

import itertools
import json
from collections import Counter

import numpy as np
import planned_epochs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_pipeline import UsageError
from beam_pipeline.reader.epochs.balance import quotas_of
from beam_pipeline.reader.epochs.epoch import Epoch
from beam_pipeline.reader.loader.passes import CELLS, Passes, Position
from beam_pipeline.reader.schedule import Schedule


@pytest.fixture
def data(demo):
    return demo.open()


def order(batches, most=None):
    return [batch["path"] for batch in itertools.islice(batches, most)]


@given(
    st.lists(st.integers(1, 200), min_size=1, max_size=5),
    st.integers(1, 20),
    st.integers(1, 9),
    st.sampled_from(["short", "pad", "drop"]),
    st.booleans(),
    st.integers(1, 3),
    st.sampled_from([0, 1, 3]),
)
@settings(max_examples=400)
def test_workers_take_equal_steps_with_few_repeats(counts, size, workers, remainder, pools, replicas, window):
    replicas = 1 if pools else replicas
    sizes = tuple((size + group) * replicas for group in range(len(counts)))
    counts[0] += sizes[0] * workers * (remainder == "drop")
    schedule = Schedule(tuple(counts), sizes, workers, remainder, pools, replicas)
    epoch = Epoch(schedule, list(map(np.arange, counts)), None if pools else "key", window)
    steps = [[epoch.step(number, worker) for worker in range(workers)] for number in range(schedule.epoch_steps)]
    for number, step in enumerate(steps):
        (rows,) = {len(batch.draws) for batch in step}
        assert 0 < rows <= sizes[step[0].group] and rows % replicas == 0
        assert remainder == "short" or rows == sizes[step[0].group]
        assert len({batch.group for batch in step}) == 1 or (pools and number >= len(steps) - len(counts))
    repeats = []
    for group, count in enumerate(counts):
        batches = [batch for step in steps for batch in step if batch.group == group]
        real = [draw for batch in batches for draw in batch.draws[: batch.real]]
        lost = count % (sizes[group] * workers) if remainder == "drop" else 0
        assert len(set(real)) == len(real) == count - lost
        assert all(0 <= draw < count for batch in batches for draw in batch.draws)
        assert all(set(batch.draws) == set(batch.draws[: batch.real]) for batch in batches if batch.real)
        repeats.append(sum(len(batch.draws) - batch.real for batch in batches))
    assert remainder == "pad" or (sum if pools else max)(repeats) < workers * replicas
    assert schedule.weight_scale == pytest.approx(1 + sum(repeats) / sum(counts))
    for done in {0, len(steps) // 2, len(steps) - 1, len(steps)}:
        for group, unseen in enumerate(epoch.unseen(done)):
            seen = [draw for step in steps[:done] for it in step if it.group == group for draw in it.draws[: it.real]]
            assert sorted([*seen, *unseen]) == list(range(counts[group]))


def test_the_shuffle_reaches_across_a_whole_bucket_and_buckets_are_spread_evenly():
    steps = planned_epochs.steps_of(
        [[planned_epochs.shard(100_000)], [planned_epochs.shard(10_000, shape=(8, 9))]], 100
    )
    line = np.concatenate([step.draws for step in steps if step.group == 0])
    assert abs(np.corrcoef(line, np.arange(len(line)))[0, 1]) < 0.02
    assert np.histogram(line[:1000], 10, (0, 100_000))[0].min() > 60
    assert all(9 <= part.sum() <= 11 for part in np.split(np.array([step.group for step in steps]), 10))


@given(st.lists(st.lists(st.sampled_from([0, 1, 1, 1, 1, 2, 2, 5]), min_size=1, max_size=60), min_size=1, max_size=6))
@settings(max_examples=200)
def test_balanced_quotas_are_equal_and_leave_no_image_without_a_chance(groups):
    groups[0].append(1)
    totals, images = Counter(), Counter(itertools.chain(*groups))
    for classes, quotas in zip(groups, quotas_of([np.array(group, np.int32) for group in groups]), strict=True):
        draws = quotas.draws(np.random.RandomState(0))
        times, drawn = np.bincount(draws % len(classes), minlength=len(classes)), np.take(classes, draws, mode="wrap")
        assert len(set(draws)) == len(draws) and set(drawn) == set(classes)
        assert all(np.ptp(times[np.equal(classes, each)]) <= 1 for each in classes)
        totals.update(drawn.tolist())
    assert totals.pop(0, 0) == images.pop(0, 0)
    assert set(totals.values()) <= {round(images.total() / len(images)), *range(1, len(groups) + 1)}
    assert len(set(totals.values())) == 1


def test_a_class_is_drawn_from_its_buckets_in_proportion():
    groups = [np.repeat([1, 2], counts).astype(np.int32) for counts in ([900, 10], [80, 0], [0, 10])]
    assert [quotas.by_class.tolist() for quotas in quotas_of(groups)] == [[0, 459, 250], [0, 41, 0], [0, 0, 250]]


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(1, 4).flatmap(lambda n: st.permutations(range(n))))))
def test_copies_agree_on_each_pass_in_whatever_order_they_start(rounds):
    passes = Passes(np.zeros(CELLS, np.int64), Position(5, 3, 0), False, 1)
    for number, (seed, copies) in enumerate(rounds):
        found = {passes.join(copy, len(copies), seed * 10 + len(copies)) for copy in copies}
        assert found == {Position(5 + number, 0 if number else 3, 0)}


def test_with_an_epoch_the_order_follows_from_it_and_the_seed(data):
    first = order(loader := data.loader(epoch=3, seed=5))
    assert order(loader) == first != order(data.loader(epoch=3, seed=6))
    following = order(data.loader(epoch=4, seed=5))
    assert following != first and order(data.loader(epoch=3, seed=5, epochs=2)) == first + following
    for other in (loader, data.loader(seed=5)):
        other.set_epoch(4)
        assert order(other) == order(other) == following
    fixed = data.loader("val")
    assert order(fixed) == order(fixed) == order(data.loader("val", seed=9, epoch=2))


def test_without_an_epoch_each_pass_is_new_also_from_a_new_loader(demo, data):
    loader = data.loader()
    firsts = [order(loader, 1) for _ in range(3)] + [order(data.loader(), 1) for _ in range(3)]
    firsts += [order(unused, 1) for unused in (data.loader(), data.loader())]
    assert len(set(map(str, firsts))) == 8
    assert order(demo.open().loader(), 1) == firsts[0]  # as when the program is run again


def test_one_workers_look_at_a_batch_leaves_the_workers_agreed(demo):
    datasets, epochs = [demo.open(), demo.open()], []
    for _ in range(2):
        next(iter(datasets[0].loader(num_workers=2, worker_index=0)))
        loaders = [data.loader(num_workers=2, worker_index=index) for index, data in enumerate(datasets)]
        for most in (None, 2, None):
            next(iter(loaders[0]))
            epochs.append([path for loader in loaders for paths in order(loader, most) for path in paths])
            assert most or len(set(epochs[-1])) == datasets[0].count("train")
    assert len({str(epoch[:5]) for epoch in epochs}) == 6


def test_start_step_reads_nothing_before_it_and_holds_for_its_epoch_alone(small):
    data = small.open()
    whole, following = (order(data.loader("train", 2, epoch=epoch)) for epoch in (3, 4))
    resumed = data.loader("train", 2, epoch=3, start_step=6)
    assert order(resumed) == whole[6:] and len(resumed) == len(whole) - 6
    resumed.set_epoch(4)
    assert order(resumed) == following and len(resumed) == len(whole)
    for row in (small.rows[path] for paths in whole[:6] for path in paths):
        with (small.output / row["shard"]).open("r+b") as shard:
            shard.seek(row["offset"])
            shard.write(bytes(row["length"]))
    assert order(data.loader("train", 2, epoch=3, start_step=6)) == whole[6:]


@pytest.mark.parametrize("options", [{}, {"balance": True}, {"num_workers": 2, "worker_index": 1}, {"epochs": 2}])
def test_a_state_resumes_at_any_step_and_goes_on_into_the_next_epochs(small, options):
    def made():
        return small.open().loader("train", 4, **options)

    loader, states, whole = made(), [], []
    for _ in range(3):
        states.append((len(whole), loader.state_dict()))
        for batch in loader:
            whole.append(batch["path"])
            states.append((len(whole), loader.state_dict()))
    for done, state in states[: 2 * len(loader) + 1]:
        (resumed := made()).load_state_dict(json.loads(json.dumps(state)))
        assert resumed.state_dict() == state and len(resumed) == len(loader)
        found = order(resumed) + order(resumed)
        assert found == whole[done:][: len(found)] and len(found) >= len(loader)


def test_a_run_that_sets_its_epochs_is_resumed_from_anywhere_as_the_manual_does_it(small):
    def run(state=None):
        """Each batch, and each state with the number of batches before it."""
        loader, batches, states = small.open().loader("train", 8), [], []
        if state:
            loader.load_state_dict(state)
        for epoch in range(state["epoch"] if state else 0, 3):
            passing = iter(loader)  # as Lightning does, before it sets the epoch
            loader.set_epoch(epoch)
            for batch in passing:
                batches.append(batch["path"])
                states.append((len(batches), loader.state_dict()))
            states.append((len(batches), loader.state_dict()))
        return batches, states

    whole, states = run()
    assert whole == order(small.open().loader("train", 8, epoch=0, epochs=3))
    for done, state in states:
        assert run(state)[0] == whole[done:]


def test_a_state_survives_a_break_set_epoch_and_a_look_at_a_batch(demo, data):
    order(data.loader())
    stopped = data.loader()
    begun = order(stopped, 3)
    (resumed := demo.open().loader()).load_state_dict(stopped.state_dict())
    resumed.set_epoch(0)
    next(iter(resumed))
    assert Counter(itertools.chain(*begun, *order(resumed))) == Counter(itertools.chain(*order(stopped)))
    resumed.load_state_dict(resumed.state_dict() | {"step": 3})
    resumed.set_epoch(2)
    assert order(resumed) == order(data.loader(epoch=2))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"batch_size": 8}, "batch size"),
        ({"seed": 1}, "seed is 0"),
        ({"num_workers": 2, "worker_index": 0}, "global batch size: 32 images where num_workers is 1"),
    ],
)
def test_the_state_of_another_order_is_refused(data, options, words):
    with pytest.raises(UsageError, match=words):
        data.loader(**options).load_state_dict(data.loader().state_dict())


def test_what_is_not_a_whole_state_is_refused(data):
    state = data.loader().state_dict()
    order = {key: value for key, value in state["order"].items() if key != "num_workers"}
    changes = ({"order": None}, {"order": order}, {"handover": [1]}, {"handover": [[0, 0], 0, [], 0]})
    for wrong in (None, "state.json", {"model": 1}, *(state | change for change in changes)):
        with pytest.raises(UsageError, match="what state_dict"):
            data.loader().load_state_dict(wrong)
    with pytest.raises(UsageError, match="series must be a whole number"):
        data.loader().load_state_dict(state | {"series": None})
