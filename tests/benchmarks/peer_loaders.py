"""litdata and WebDataset, on a dataset's own JPEGs and with the loader's decoder.

Neither has buckets. To make a batch they pad to its largest image. Without that, they only decode and count.
`peer_loaders.py DATASET FOLDER` packs the JPEGs for them.
"""

import os
import sys
import tempfile
from pathlib import Path

import litdata
import numpy as np
import simplejpeg
import torch
import webdataset
from litdata.streaming import Cache, downloader
from torch.utils.data import DataLoader

from beam_pipeline.format import records
from beam_pipeline.format.example import Example
from beam_pipeline.reader import open_dataset
from beam_pipeline.targets.label import Label

BATCH, CORES, SHARD_BYTES = 64, len(os.sched_getaffinity(0)), 64 << 20  # litdata's usual chunk
SHUFFLED = 2000  # images in WebDataset's buffer: about the loader's 64 MiB
downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True  # the store has no TLS, and litdata has no setting for that


def pack(dataset, folder):
    for name in ("litdata", "webdataset"):
        Path(folder, name).mkdir(parents=True)
    chunks, examples = Cache(f"{folder}/litdata", chunk_bytes=SHARD_BYTES), []
    for shard in set(open_dataset(dataset).table(columns=["shard"])["shard"].to_pylist()):
        with Path(dataset, shard).open("rb") as stream:
            examples += map(records.payload, records.split(stream, Path(dataset, shard).stat().st_size))
    np.random.default_rng(0).shuffle(examples)
    with webdataset.ShardWriter(f"{folder}/webdataset/%03d.tar", maxsize=SHARD_BYTES, verbose=0) as tars:
        for number, example in enumerate(map(Example, examples)):
            jpeg, label = example.value(records.ENCODED), example.value(Label.ID)
            chunks[number] = {"jpg": jpeg, "cls": label}
            tars.write({"__key__": f"{number:07d}", "jpg": jpeg, "cls": label})
    chunks.done()
    chunks.merge()


def padded(samples):
    images = [simplejpeg.decode_jpeg(sample["jpg"]) for sample in samples]
    batch = torch.zeros(len(images), *np.max([image.shape for image in images], 0), dtype=torch.uint8)
    for row, image in zip(batch.numpy(), images, strict=True):
        row[: image.shape[0], : image.shape[1]] = image
    return batch, [int(sample["cls"]) for sample in samples]


def unbatched(samples):
    return [simplejpeg.decode_jpeg(sample["jpg"]).size for sample in samples], None


def from_litdata(place, collate):
    """It downloads into a folder, which is empty at first."""
    with tempfile.TemporaryDirectory() as cache:
        remote = {"cache_dir": cache} if "://" in place else {}
        dataset = litdata.StreamingDataset(place, shuffle=True, **remote)
        yield from litdata.StreamingDataLoader(dataset, batch_size=BATCH, num_workers=CORES, collate_fn=collate)


def from_webdataset(tars, collate):
    dataset = webdataset.WebDataset(tars, shardshuffle=len(tars)).shuffle(SHUFFLED)
    yield from DataLoader(dataset, BATCH, num_workers=CORES, collate_fn=collate)


def count(batches):
    return sum(len(images) for images, _ in batches())


def contenders(folder, bucket=None):
    """Each gives the batches of an epoch, as pairs. `bucket` is where the store has that folder."""
    chunks, tars = f"{folder}/litdata", sorted(map(str, Path(folder).glob("webdataset/*.tar")))
    if bucket:
        chunks = f"s3://{bucket}/litdata"
        tars = [f"{os.environ['AWS_ENDPOINT_URL']}/{bucket}/webdataset/{Path(tar).name}" for tar in tars]
    return {
        "litdata": lambda: from_litdata(chunks, padded),
        "litdata, only decoding": lambda: from_litdata(chunks, unbatched),
        "WebDataset": lambda: from_webdataset(tars, padded),
        "WebDataset, only decoding": lambda: from_webdataset(tars, unbatched),
    }


if __name__ == "__main__":
    pack(*sys.argv[1:])
