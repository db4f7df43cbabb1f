"""Real trainers see every image, resume in order and report the right accuracy, with no use of `weight`."""

import itertools
import json
import math
from collections import Counter

import lightning
import pytest
import timm
import trained
from running import on_two_ranks
from torch.utils.data import DataLoader
from trained import BATCH, EPOCHS, MIDDLE

from beam_pipeline import UsageError
from beam_pipeline.reader import open_dataset

RUNS = [run.__name__ for run in trained.RUNS]
pytestmark = pytest.mark.filterwarnings("ignore:::lightning")


@pytest.fixture(scope="module")
def ranks(demo, tmp_path_factory):
    """One pair of processes makes all the runs, since importing the trainers takes longer than they do."""
    return list(map(json.loads, on_two_ranks(trained.__file__, demo, tmp_path_factory.mktemp("runs"))))


@pytest.mark.parametrize("run", RUNS)
def test_two_ranks_see_every_image_in_every_epoch(ranks, data, run):
    first, second = (rank[run]["seen"] for rank in ranks)
    assert list(map(len, first)) == list(map(len, second))
    every, steps = {item["path"] for item in data.examples("train")}, len(first) // EPOCHS
    for start in range(0, len(first), steps):
        paths = list(itertools.chain(*first[start : start + steps], *second[start : start + steps]))
        assert set(paths) == every and len(paths) <= len(every) + len(data.buckets)
    assert len({str(batch) for batch in first[::steps]}) == EPOCHS


@pytest.mark.parametrize("run", RUNS)
def test_two_ranks_resume_at_an_epochs_end_and_within_one(ranks, run):
    for rank in ranks:
        seen = rank[run]["seen"]
        steps = len(seen) // EPOCHS
        assert rank[run]["resumed"] == [seen[steps:], seen[steps + MIDDLE :]]


@pytest.mark.parametrize("run", RUNS)
def test_two_ranks_report_one_ranks_accuracy(ranks, data, run):
    found = ranks[0][run]
    assert 0.1 < found["alone"] < 0.9
    assert found["accuracy"] == pytest.approx(found["alone"], abs=1 / data.count("val"))


def test_the_documented_scheduler_ends_with_the_run_and_the_documented_trainer_trains(ranks):
    taken, planned = ranks[0]["recipes"]["schedule"]
    assert taken == planned > 0 and math.isfinite(ranks[0]["recipes"]["loss"])


def test_what_would_lose_images_under_accelerate_is_refused_on_every_rank(ranks):
    for rank in ranks:
        raised = dict(rank["refusals"])
        assert raised.pop("as it is") is None and "Leave num_workers" in raised.pop("sampler with a rank")
        assert "end too early" in raised["scheduler"]
        assert [name for name, message in raised.items() if "Use data.examples" not in str(message)] == []


def by_itself(data, split):
    return data.loader(split, BATCH, framework="torch")


def in_workers(data, split):
    return DataLoader(by_itself(data, split), None, num_workers=split == "train", persistent_workers=split == "train")


def as_examples(data, split):
    return trained.in_buckets(data.examples(split), num_workers=int(split == "train"))


@pytest.mark.parametrize(
    ("make", "estimates", "options"),
    [
        (by_itself, False, {}),
        (by_itself, True, {}),
        (by_itself, False, {"reload_dataloaders_every_n_epochs": 1}),
        (in_workers, False, {}),
        (in_workers, True, {}),
        (as_examples, False, {}),
        (as_examples, True, {}),
    ],
)
def test_lightning_resumes_from_any_checkpoint_with_no_hook(demo, tmp_path, make, estimates, options):
    def run(resume=None):
        data = open_dataset(demo)
        module = trained.Module(lambda split: make(data, split), estimates)
        return trained.fitted(module, tmp_path, resume, limit_val_batches=1, **options)[0].seen

    whole = run()
    assert whole == [batch["path"] for batch in open_dataset(demo).loader("train", BATCH, epoch=0, epochs=EPOCHS)]
    steps = len(whole) // EPOCHS
    for name, done in {"epoch=0": steps, "val-epoch=1": 2 * steps, "": steps + MIDDLE, None: steps}.items():
        assert run(name or f"step={done}") == whole[done:], (name, done)


@pytest.mark.parametrize("estimates", [False, True])
@pytest.mark.parametrize("is_streamed", [False, True])
def test_lightning_resumes_two_ranks_run_on_one(demo, data, tmp_path, is_streamed, estimates):
    def made(split, ranks, rank):
        opened = open_dataset(demo, **{"cache": tmp_path / "cache", "cache_mb": 5} if is_streamed else {})
        return opened.loader(split, BATCH // ranks, framework="torch", num_workers=ranks, worker_index=rank)

    def run(ranks, resume=None):
        module = trained.Module(lambda split: made(split, ranks, 0), estimates)
        return trained.fitted(module, tmp_path, resume, limit_val_batches=1)[0].seen

    steps, second = data.steps("train", BATCH), made("train", 2, 1)
    second.set_epoch(1)
    seen = run(2)[steps:][:MIDDLE] + [batch["path"] for batch in itertools.islice(second, MIDDLE)]
    rest = run(1, f"step={steps + MIDDLE}")
    assert len(rest) == 2 * steps - MIDDLE and not {*itertools.chain(*seen)} & {*itertools.chain(*rest[:-steps])}
    assert len({*itertools.chain(*seen, *rest[:-steps])}) == data.count("train")


def test_lightning_is_refused_an_epoch_that_other_ranks_would_make_shorter(demo, tmp_path):
    def made(split, ranks):
        pixels = 7 * max(height * width for height, width in open_dataset(demo).buckets) // ranks
        return open_dataset(demo).loader(
            split, batch_pixels=pixels, framework="torch", num_workers=ranks, worker_index=0
        )

    def run(ranks, resume=None):
        module = trained.Module(lambda split: made(split, ranks))
        return trained.fitted(module, tmp_path, resume, limit_val_batches=1, max_steps=last)[0].seen

    last = len(made("train", 4)) + 2
    run(4)
    for step in (20, last - 3):
        with pytest.raises(UsageError, match="from the end of an epoch"):
            run(1, f"step={step}")
    assert len(run(1, "epoch=0")) == 2


def test_lightning_stopped_within_an_epoch_goes_on_with_whole_epochs(demo, tmp_path):
    def module():
        return trained.Module(lambda split: as_examples(open_dataset(demo), split))

    trained.fitted(module(), tmp_path, max_steps=MIDDLE)[1].save_checkpoint(tmp_path / "stopped.ckpt")
    expected = open_dataset(demo).loader("train", BATCH, epoch=1, epochs=EPOCHS - 1)
    assert trained.fitted(module(), tmp_path, "stopped")[0].seen == [batch["path"] for batch in expected]


def test_lightning_reads_all_of_chained_loaders(data, tmp_path):
    def chained(_):
        return DataLoader(data.loader("val", BATCH, framework="torch", shuffle=True) + by_itself(data, "train"), None)

    seen = trained.fitted(trained.Module(chained), tmp_path, limit_val_batches=1)[0].seen
    assert Counter(Counter(itertools.chain(*seen)).values()) == {EPOCHS: data.count("train") + data.count("val")}


def test_lightning_takes_examples_for_one_dataset(data):
    module = lightning.LightningDataModule.from_datasets(data.examples("val", timm.data.create_transform(16)))
    assert sum(len(batch["image"]) for batch in module.train_dataloader()) == data.count("val")


def test_an_epoch_that_the_user_gave_the_sampler_survives_prepare(ranks):
    for rank in ranks:
        seen = rank["accelerate"]["seen"]
        steps = len(seen) // EPOCHS
        assert rank["epochs_given"] == [seen[steps + MIDDLE : 2 * steps], seen[2 * steps :]]


def test_a_trainer_that_removes_the_image_is_told_what_to_do(data):
    examples = data.examples("val")
    with pytest.raises(UsageError, match="remove_unused_columns=False"):
        examples.collate([{"label": item["label"]} for item in examples[:2]])
