"""The loader inside PyTorch's DataLoader gives the batches that it gives by itself."""

import copy
import itertools

import pytest
import torch
from torch.utils.data import DataLoader
from torchvision.transforms import v2

from beam_pipeline import UsageError
from beam_pipeline.reader import open_dataset

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")  # more workers than cores
WRAPPINGS = [
    {"num_workers": 0},
    {"num_workers": 3},
    {"num_workers": 2, "persistent_workers": True},
    {"num_workers": 2, "persistent_workers": True, "multiprocessing_context": "spawn"},
]


def made(demo, **options):
    return open_dataset(demo).loader("train", 16, framework="torch", augment=v2.ColorJitter(0.5), **options)


def seen(batches, most=None):
    return [(batch["path"], batch["image"].double().sum().round()) for batch in itertools.islice(batches, most)]


@pytest.mark.parametrize("wrapping", WRAPPINGS, ids=str)
def test_epochs_advance_and_can_be_set_and_resumed(demo, wrapping):
    alone, inner = made(demo), made(demo)
    outer = DataLoader(inner, batch_size=None, **wrapping)
    epochs = [seen(alone) for _ in range(4)]
    assert len(outer) == len(epochs[0]) and epochs[0] != epochs[1]
    assert [seen(outer), seen(outer, 1), seen(outer)] == [epochs[0], epochs[1][:1], epochs[2]]

    alone.set_epoch(1)
    seen(alone, 5)
    inner.load_state_dict(alone.state_dict())
    assert [seen(outer), seen(outer)] == [epochs[1][5:], epochs[2]]
    for epoch in (3, 0):
        inner.set_epoch(epoch)
        assert seen(outer) == seen(outer) == epochs[epoch]


@pytest.mark.parametrize("wrapping", WRAPPINGS[1:], ids=str)
def test_its_workers_go_on_with_a_streamed_selection_from_two_ranks(demo, data, tmp_path, wrapping):
    def streamed(size, **rank):
        return (
            open_dataset(demo, cache=tmp_path, cache_mb=5)
            .select(chosen)
            .loader("train", size, framework="torch", **rank)
        )

    chosen = data.table("train")["path"].to_pylist()[::2]
    ranks = [streamed(4, num_workers=2, worker_index=index) for index in (0, 1)]
    begun = [batch for rank in ranks for batch in itertools.islice(rank, 3)]
    next(iter(outer := DataLoader(inner := streamed(8), batch_size=None, **wrapping)))  # it starts persistent workers
    inner.load_state_dict(ranks[0].state_dict())
    assert sorted(path for it in (*begun, *outer) for path in it["path"][: int(it["weight"].sum())]) == sorted(chosen)


def test_epochs_advance_whatever_the_seed_and_the_number_of_workers(demo):
    alone, inner = made(demo), made(demo)
    for workers in (3, 3, 1, 3, 0, 2):
        torch.manual_seed(0)
        assert seen(DataLoader(inner, batch_size=None, num_workers=workers)) == seen(alone)


def test_a_deep_copy_counts_its_own_epochs(demo):
    original = made(demo)
    outer = DataLoader(copy.deepcopy(original), batch_size=None, num_workers=2)
    assert [seen(outer), seen(outer)] == [seen(original), seen(original)]


def test_a_ranks_share_is_divided_further(demo):
    options = {"num_workers": 2, "worker_index": 1, "epoch": 2, "start_step": 3}
    assert seen(DataLoader(made(demo, **options), batch_size=None, num_workers=2)) == seen(made(demo, **options))


def test_workers_judge_dark_results_in_the_first_pass_alone(demo):
    level = torch.ones((), dtype=torch.uint8)
    inner = open_dataset(demo).loader(framework="torch", augment=lambda image: image * level)
    assert seen(outer := DataLoader(inner, batch_size=None, num_workers=1))
    level.zero_()
    assert seen(outer)
    with pytest.raises(UsageError, match="would train as black"):
        seen(DataLoader(open_dataset(demo).loader(framework="torch", augment=torch.zeros_like), None, num_workers=1))


def test_what_its_workers_cannot_do_is_refused(demo):
    seen(DataLoader(inner := made(demo), batch_size=None, num_workers=1), 2)
    with pytest.raises(UsageError, match="resume with epoch= and start_step="):
        inner.state_dict()
    with pytest.raises(UsageError, match="cannot use a GPU"):
        seen(DataLoader(made(demo, device="meta"), batch_size=None, num_workers=1))
