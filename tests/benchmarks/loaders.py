"""The loader against its peers, where PyTorch is installed: `loaders.py tensors|uint8 FOLDER DATASET ROUNDS`.

FOLDER has the images for `tensors`, and for `uint8` what peer_loaders.py has packed.

A pass is timed from making its loader to its last batch, so that starting processes counts and imports do not.
"""

import itertools
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import peer_loaders
import simplejpeg
import torch
from contenders import RESOLUTION
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from beam_pipeline.format import records
from beam_pipeline.format.example import Example
from beam_pipeline.reader import open_dataset

BATCH, CORES, MANY = 64, len(os.sched_getaffinity(0)), 10_000_000
PLACES, JPEGS = [], []  # forks inherit them
FIRST_BATCH = """
import re, time
from beam_pipeline.reader import open_dataset

started = time.perf_counter()
next(iter(open_dataset({folder!r}).loader("train", 64, epoch=0, start_step=80_000, balance={balance})))
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) // 1000
print(f"balance={balance}: {{time.perf_counter() - started:.1f}} s, and a peak of {{peak}} MB in the caller")
"""


def ending_in_floats(data, *steps):
    normalize = transforms.Normalize(np.divide(data.mean, 255), np.divide(data.std, 255))
    return transforms.Compose([*steps, transforms.ToTensor(), normalize])


def examples(data, device, transform=None, in_buckets=False):
    each = data.examples("train", transform)
    order = {"batch_sampler": each.batch_sampler(BATCH)} if in_buckets else {"batch_size": BATCH, "shuffle": True}
    loader = DataLoader(each, **order, collate_fn=each.collate, num_workers=CORES, pin_memory=device == "cuda")
    return sum(len(batch["image"].to(device, non_blocking=True)) for batch in loader)


def image_folder(images, data, device, *steps):
    folder = ImageFolder(images, ending_in_floats(data, *steps))
    loader = DataLoader(folder, BATCH, shuffle=True, num_workers=CORES, pin_memory=device == "cuda")
    return sum(len(image.to(device, non_blocking=True)) for image, _ in loader)


def ours(data, **options):
    return sum(len(batch["image"]) for batch in data.loader("train", BATCH, **options))


def decode_files(start):
    return sum(simplejpeg.decode_jpeg(data) is not None for data in JPEGS[start : start + BATCH])


def decode_records(start):
    count = 0
    for shard, places in itertools.groupby(PLACES[start : start + BATCH], lambda place: place[0]):
        with shard.open("rb") as stream:
            count += sum(simplejpeg.decode_jpeg(jpeg_at(stream, *place[1:])) is not None for place in places)
    return count


def jpeg_at(stream, offset, length):
    return Example(records.payload(os.pread(stream.fileno(), length, offset))).value(records.ENCODED)


def on_all_cores(decode):
    with multiprocessing.get_context("fork").Pool(CORES) as pool:
        return sum(pool.map(decode, range(0, len(JPEGS), BATCH), 4))


def in_turn(title, contenders, rounds):
    """A ratio is the median of each round's rate over the last contender's."""
    rates, own = {name: [] for name in contenders}, {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            started, used = time.perf_counter(), time.process_time()
            count = run()
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()
            rates[name].append(count / (time.perf_counter() - started))
            own[name].append((time.process_time() - used) / count * 1e6)
    print(f"\n{title}\n{'':40}{'images/s':>9}{'range':>16}{'ratio':>7}{'µs of the caller':>18}")
    for name, found in rates.items():
        ratio, spread = statistics.median(np.divide(found, [*rates.values()][-1])), f"{min(found):.0f}-{max(found):.0f}"
        print(f"{name:40}{statistics.median(found):9.0f}{spread:>16}{ratio:7.2f}{statistics.median(own[name]):18.0f}")


def first_of_many(dataset):
    """The dataset's manifest is made to list its shards again and again. Each run is a process of its own."""
    manifest = json.loads(Path(dataset, "manifest.json").read_text())
    manifest["shards"] *= -(-MANY // manifest["counts"]["written"])
    print(f"\nFrom open_dataset to a batch in the middle of an epoch of {MANY:,} images")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "manifest.json").write_text(json.dumps(manifest))
        for name in ("shards", "files"):
            Path(folder, name).symlink_to(Path(dataset, name).resolve())
        for balance in (False, True):
            subprocess.run([sys.executable, "-c", FIRST_BATCH.format(folder=folder, balance=balance)], check=True)


def tensors(images, dataset, rounds):
    data, rounds, device = open_dataset(dataset), int(rounds), "cuda" if torch.cuda.is_available() else "cpu"
    on_device, cropped = {"framework": "torch", "device": device}, {"output_size": (224, 224)}
    normalized = {"loader": lambda: ours(data, **on_device)}
    if device == "cuda":
        normalized["loader, decode_on_device"] = lambda: ours(data, decode_on_device=True, **on_device)
    resize = transforms.Resize((RESOLUTION,) * 2)
    normalized["examples, in buckets"] = lambda: examples(data, device, in_buckets=True)
    normalized["examples, ImageFolder's transforms"] = lambda: examples(data, device, ending_in_floats(data, resize))
    normalized["ImageFolder"] = lambda: image_folder(images, data, device, resize)
    in_turn(f"Normalized tensors on {device}, with {CORES} cores", normalized, rounds)

    augment = v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()])
    augmented = {
        "loader": lambda: ours(data, augment=augment, **on_device, **cropped),
        "examples, normalized by collate": lambda: examples(data, device, augment),
        "examples, ImageFolder's transforms": lambda: examples(data, device, ending_in_floats(data, augment)),
        "ImageFolder": lambda: image_folder(images, data, device, augment),
    }
    in_turn("The same with a random crop and flip", augmented, rounds)
    first_of_many(dataset)


def uint8(peers, dataset, rounds):
    data = open_dataset(dataset)
    for shard in Path(dataset).glob("shards/*.tfrecord"):
        with shard.open("rb") as stream:
            for place in np.loadtxt(f"{shard}.idx", int, ndmin=2).tolist():
                PLACES.append((shard, *place))
                JPEGS.append(jpeg_at(stream, *place))
    plain = {
        "loader, numpy": lambda: ours(data, normalize=False),
        "loader, numpy, processes=1": lambda: ours(data, normalize=False, processes=1),
        "loader, torch": lambda: ours(data, normalize=False, framework="torch"),
        **{name: partial(peer_loaders.count, batches) for name, batches in peer_loaders.contenders(peers).items()},
        "decoding JPEGs that are in memory": lambda: on_all_cores(decode_files),
        "decoding the records": lambda: on_all_cores(decode_records),
    }
    in_turn("uint8", plain, int(rounds))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
