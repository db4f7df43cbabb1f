"""Tiny runs under real trainers, which note each step's paths. As a program on two ranks, it prints them as JSON."""

import contextlib
import json
import os
import sys
from pathlib import Path

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from running import example
from torch import distributed, nn
from torch.utils.data import DataLoader, IterableDataset

from beam_pipeline import UsageError
from beam_pipeline.reader import open_dataset

BATCH, EPOCHS, MIDDLE = 24, 3, 2  # a run is resumed after that many steps of epoch 1
PAGE = "docs/examples.md"


class Network(nn.Module):
    """Padding does not change its answers, and it gets a good share of them wrong."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.head, self.seen = nn.Linear(3, 3), []

    def forward(self, image, label=None, path=None, **_):
        scores = self.head(image.sum((2, 3)) / 1e4)
        if self.training and path:
            self.seen.append(list(path))
        return scores if label is None else {"loss": nn.functional.cross_entropy(scores, label), "logits": scores}

    def loss(self, batch):
        return self(batch["image"], batch["label"], batch["path"])["loss"]

    def right(self, batch):
        return (self(batch["image"]).argmax(1) == batch["label"]).float()


def outcome(data, network, accuracy, resumed):
    alone = torch.cat([network.right(batch) for batch in data.loader("val", framework="torch", num_workers=1)])
    return {"seen": network.seen, "resumed": resumed, "accuracy": float(accuracy), "alone": float(alone.mean())}


def in_buckets(examples, **options):
    return DataLoader(examples, batch_sampler=examples.batch_sampler(BATCH), collate_fn=examples.collate, **options)


def under_ddp(data, make):
    """`make` takes a split and keywords, and gives batches with the object that has `set_epoch`."""

    def run(first=0, **position):
        model = nn.parallel.DistributedDataParallel(network := Network())
        optimizer, (batches, ordering) = torch.optim.SGD(model.parameters(), 0.1), make("train", **position)
        for epoch in range(first, EPOCHS):
            if position:
                ordering.set_epoch(epoch)
            elif distributed.get_rank() == 0:
                next(iter(batches))
            for batch in batches:
                optimizer.zero_grad()
                model(batch["image"], batch["label"], batch["path"])["loss"].backward()
                optimizer.step()
        return network

    network = run()
    right = torch.cat([network.right(batch) for batch in make("val")[0]]).mean()
    distributed.all_reduce(right)
    return outcome(data, network, right / 2, [run(1, epoch=1).seen, run(1, epoch=1, start_step=MIDDLE).seen])


def ddp_with_the_loader(data):
    return under_ddp(data, lambda split, **position: [data.loader(split, BATCH, framework="torch", **position)] * 2)


def ddp_with_examples(data):
    def make(split, **position):
        sampler = (examples := data.examples(split)).batch_sampler(BATCH, **position)
        return DataLoader(examples, batch_sampler=sampler, collate_fn=examples.collate, num_workers=1), sampler

    return under_ddp(data, make)


class Module(lightning.LightningModule):
    def __init__(self, make, estimates=False):
        """`make` takes a split. With `estimates`, Lightning makes the batches before it has restored the progress."""
        super().__init__()
        self.network, self.make, self.estimates = Network(), make, estimates

    def training_step(self, batch):
        return self.network.loss(batch)

    def validation_step(self, batch):
        self.log("accuracy", self.network.right(batch).mean(), sync_dist=True)

    def train_dataloader(self):
        return self.make("train")

    def val_dataloader(self):
        return self.make("val")

    def configure_optimizers(self):
        assert not self.estimates or self.trainer.estimated_stepping_batches
        return torch.optim.SGD(self.parameters(), 0.1)


def fitted(module, folder, resume=None, **options):
    """Saves `epoch=N.ckpt` at each epoch's end, `val-epoch=N.ckpt` before that, and `step=N.ckpt` at each step."""
    kept = {"dirpath": folder, "save_top_k": -1}
    saving = [
        ModelCheckpoint(filename="{epoch}", **kept),
        ModelCheckpoint(filename="val-{epoch}", monitor="accuracy", save_on_train_epoch_end=False, **kept),
        ModelCheckpoint(filename="{step}", every_n_train_steps=1, **kept),
    ]
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    checkpoints = {"enable_checkpointing": False} if resume else {"callbacks": saving}
    trainer = lightning.Trainer(accelerator="cpu", max_epochs=EPOCHS, **quiet, **checkpoints, **options)
    trainer.fit(module, ckpt_path=resume and Path(folder, f"{resume}.ckpt"))
    return module.network, trainer


def under_lightning(data, make, folder, **options):
    def run(resume=None):
        return fitted(Module(make), folder, resume, devices=2, strategy="ddp", **options)

    network, trainer = run()
    resumed = [run(name)[0].seen for name in ("epoch=0", f"step={len(network.seen) // EPOCHS + MIDDLE}")]
    return outcome(data, network, trainer.callback_metrics["accuracy"], resumed)


def lightning_with_the_loader(data):
    return under_lightning(data, lambda split: data.loader(split, BATCH, framework="torch"), "loader")


def lightning_with_examples(data):
    def make(split):
        return in_buckets(data.examples(split))

    with pytest.raises(TypeError, match="use_distributed_sampler=False"):
        under_lightning(data, make, "refused")
    return under_lightning(data, make, "examples", use_distributed_sampler=False)


def accelerate(data):
    from accelerate import Accelerator

    def run(first=0, done=0):
        train, accelerator, network = in_buckets(data.examples("train")), Accelerator(), Network()
        model, optimizer, train = accelerator.prepare(network, torch.optim.SGD(network.parameters(), 0.1), train)
        for epoch in range(first, EPOCHS):
            train.set_epoch(epoch)
            for batch in accelerator.skip_first_batches(train, done) if epoch == first and done else train:
                optimizer.zero_grad()
                accelerator.backward(model(batch["image"], batch["label"], batch["path"])["loss"])
                optimizer.step()
        return network, accelerator

    network, accelerator = run()
    val = accelerator.prepare(in_buckets(data.examples("val")))
    right = torch.cat([accelerator.gather_for_metrics(network.right(batch)) for batch in val])
    return outcome(data, network, right.mean(), [run(1)[0].seen, run(1, MIDDLE)[0].seen])


def epochs_given(data):
    from accelerate import Accelerator

    sampler = (examples := data.examples()).batch_sampler(BATCH, epoch=1, start_step=MIDDLE)
    batches = Accelerator().prepare(DataLoader(examples, batch_sampler=sampler, collate_fn=examples.collate))
    first = [batch["path"] for batch in batches]
    sampler.set_epoch(2)
    return [first, [batch["path"] for batch in batches]]


def arguments(folder, **options):
    from transformers import TrainingArguments

    sizes = {"per_device_train_batch_size": BATCH, "per_device_eval_batch_size": BATCH, "num_train_epochs": EPOCHS}
    return TrainingArguments(folder, use_cpu=True, disable_tqdm=True, **sizes, **options)


def under_trainer(data, kind):
    """The Trainer takes from each item the keys that `Network.forward` does not name."""

    def run(step=None):
        saving = {"save_strategy": "no"} if step else {"save_steps": 1, "save_only_model": True}
        examples = data.examples("train")
        trainer = kind(Network(), arguments(kind.__name__, **saving), examples.collate, examples)
        trainer.train(step and f"{kind.__name__}/checkpoint-{step}")
        return trainer

    trainer = run()
    found, steps = trainer.predict(data.examples("val")), len(trainer.model.seen) // EPOCHS
    accuracy = (found.predictions.argmax(1) == found.label_ids).mean()
    return outcome(data, trainer.model, accuracy, [run(step).model.seen for step in (steps, steps + MIDDLE)])


def trainer(data):
    from transformers import Trainer

    return under_trainer(data, Trainer)


def trainer_with_buckets(data):
    from transformers import Trainer

    exec(example(PAGE, "class BucketTrainer"), names := {"Trainer": Trainer, "DataLoader": DataLoader})
    return under_trainer(data, names["BucketTrainer"])


class Rows(IterableDataset):
    """As people hand batches to a trainer that wants single images."""

    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        return ({"image": image} for batch in self.loader for image in batch["image"])


def refusals(data, early):
    """What each way of losing images, or of ending a schedule early, has raised."""
    from accelerate import Accelerator, DataLoaderConfiguration
    from transformers import Trainer

    def loader(**options):
        return data.loader("train", BATCH, framework="torch", output_size=(8, 8), **options)

    def prepared(dataset, dispatch=None, **options):
        accelerator = Accelerator(dataloader_config=DataLoaderConfiguration(dispatch_batches=dispatch))
        return list(accelerator.prepare(DataLoader(dataset, **options)))

    def with_a_scheduler():
        optimizer = torch.optim.SGD(Network().parameters(), 0.1)
        held = Accelerator().prepare(optimizer, torch.optim.lr_scheduler.StepLR(optimizer, len(loader())))
        return held, list(loader())

    rank, examples = {"num_workers": 2, "worker_index": distributed.get_rank()}, data.examples()
    attempts = {
        "prepared": lambda: prepared(loader(as_supervised=True), batch_size=None),
        "prepared, with a rank": lambda: prepared(loader(**rank), batch_size=None, num_workers=1),
        "prepared, not dispatched": lambda: prepared(loader(), False),
        "wrapped": lambda: prepared(Rows(loader()), False),
        "wrapped and spawned": lambda: prepared(Rows(loader()), False, num_workers=1, multiprocessing_context="spawn"),
        "Trainer": lambda: Trainer(Network(), arguments("refused"), train_dataset=loader()).train(),
        "Trainer, made early": lambda: Trainer(Network(), arguments("refused"), train_dataset=early).train(),
        "scheduler": with_a_scheduler,
        "sampler with a rank": lambda: prepared(examples, batch_sampler=examples.batch_sampler(**rank)),
        "as it is": lambda: list(loader()),
    }
    raised = dict.fromkeys(attempts)
    for name, attempt in attempts.items():
        try:
            attempt()
        except UsageError as error:
            raised[name] = str(error)
    return raised


def recipes(data):
    from transformers import ResNetConfig, ResNetForImageClassification

    names = {"data": data, "examples": data.examples("train"), "DataLoader": DataLoader, "model": Network()}
    exec(example(PAGE, "Accelerator()"), names)
    schedule = names["scheduler"].scheduler
    tiny = {"embedding_size": 4, "hidden_sizes": [4], "depths": [1], "layer_type": "basic", "num_labels": 3}
    names["model"] = ResNetForImageClassification(ResNetConfig(**tiny))
    exec(example(PAGE, "TrainingArguments").replace('"run"', '"run", use_cpu=True, disable_tqdm=True'), names)
    return {"schedule": [schedule.last_epoch, schedule.T_max], "loss": names["trainer"].evaluate()["eval_loss"]}


RUNS = [ddp_with_the_loader, ddp_with_examples, lightning_with_the_loader, lightning_with_examples]
RUNS += [accelerate, trainer, trainer_with_buckets]  # last, since an Accelerator lasts for the rest of the process

if __name__ == "__main__":
    os.chdir(sys.argv[2])
    os.environ["ACCELERATE_USE_CPU"] = "true"  # as `accelerate launch --cpu` sets it
    early = open_dataset(sys.argv[1]).loader(framework="torch")
    distributed.init_process_group("gloo")
    with contextlib.redirect_stdout(sys.stderr):
        found = {run.__name__: run(open_dataset(sys.argv[1])) for run in (*RUNS, epochs_given, recipes)}
        found["refusals"] = refusals(open_dataset(sys.argv[1]), early)
    distributed.barrier()
    distributed.destroy_process_group()
    print(json.dumps(found))
