"""Making inputs, and looking into outputs with none of the product's code."""

import contextlib
import hashlib
import io
import json
import os
import random
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("BEAM_PIPELINE_TEST_DATA", ROOT.parent / "shared/data"))
SMALL_OPTIONS = {"resolution": 64, "buckets": 2, "split": "train=0.75,val=0.25"}
SMALL_FLAGS = [f"--{name}={value}" for name, value in SMALL_OPTIONS.items()]
SIZES = ((32, 48), (48, 32), (30, 44), (45, 28))


def public(name):
    if not (DATA / name).exists():
        pytest.skip(f"the public test images are absent: no {name} in {DATA}")
    return DATA / name


def page(name):
    return (ROOT / name).read_text()


def installed(found, name):
    """CI installs every tool, so there a missing one is a failure."""
    if not found and os.environ.get("BEAM_PIPELINE_REQUIRE_TOOLS"):
        pytest.fail(f"{name} is not installed")
    return found or pytest.skip(f"{name} is not installed; .ci/run installs it")


def tool(name):
    return installed(shutil.which(name, path=os.pathsep.join([str(ROOT / ".tools/bin"), os.environ["PATH"]])), name)


def picture(height=32, width=48, seed=0):
    """Smooth, so that lossy formats keep it, and different for each seed."""
    rng = np.random.default_rng(random.Random(seed).getrandbits(63))
    return Image.fromarray(rng.integers(0, 256, (3, 4, 3), np.uint8)).resize((width, height), Image.BICUBIC)


def encoded(image, format, **options):
    buffer = io.BytesIO()
    image.copy().save(buffer, format, **options)
    return buffer.getvalue()


def put(root, name, data=None, size=None):
    path = Path(root, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if data is None:
        size = size or random.Random(repr(name)).choice(SIZES)
        data = encoded(picture(*size, seed=repr(name)), "PNG" if name.endswith(".png") else "JPEG")
    path.write_bytes(data)
    return path


def bordered_bmp(seed):
    """Different for each seed, but always with the same size and the same first and last 4 kB."""
    image = Image.new("RGB", (64, 64))
    image.paste(picture(12, 64, seed), (0, 26))
    return encoded(image, "BMP")


def make_classes(root, counts, first=0):
    for name, count in counts.items():
        for number in range(first, first + count):
            put(root, f"{name}/{number:03d}.{'jpg' if number % 2 else 'png'}")
    return root


def sample(path, size=(32, 48), label=None, split=None, bucket=None, **parts):
    """A new image, as the stages pass it on. With a bucket, it is placed there at its own size."""
    from beam_pipeline.format.samples import Change, Geometry, Header, Placement, Sample, Source
    from beam_pipeline.targets import Targets

    placement = Placement(split, bucket, None if bucket is None else Geometry(1, (1.0, 1.0), size))
    header = Header("jpeg", *size, lossy=True)
    new = Sample(Source(path, 1000), header, targets=Targets(label), placement=placement, change=Change("added"))
    return new._replace(**parts)


def nonzero(counts):
    return {key: count for key, count in counts.items() if count}


def psnr(first, second):
    error = np.mean((np.asarray(first, np.float64) - np.asarray(second, np.float64)) ** 2)
    return 10 * np.log10(255**2 / max(error, 1e-9))


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def store_manifest(built, text):
    for name in ("manifest.json", "versions/1.json"):
        (built.output / name).write_text(text)


def drop_columns(built, names):
    """Makes the files table of a first version that of a release which lacks these columns, and has another."""
    text = json.dumps(manifest := built.manifest)
    for part in manifest["files"]:
        rows, buffer = pq.read_table(built.output / part).drop_columns(names), io.BytesIO()
        pq.write_table(rows.append_column("from_a_later_release", pa.nulls(len(rows))), buffer)
        digest = hashlib.sha256(buffer.getvalue()).hexdigest()
        put(built.output, f"files/{digest[:20]}.parquet", buffer.getvalue())
        text = text.replace(manifest["digests"][part], digest).replace(part, f"files/{digest[:20]}.parquet")
    store_manifest(built, text)


def snapshot(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def features_of(record):
    import tensorflow as tf

    features = tf.train.Example.FromString(record).features.feature
    return {key: _first_value(item) for key, item in features.items()}


def _first_value(feature):
    return getattr(feature, feature.WhichOneof("kind")).value[0]


@contextlib.contextmanager
def recording_decodes():
    """For a build in memory."""
    from beam_pipeline.imaging.graph import encoder

    decoded, encode = [], encoder.encode

    def recording(root, samples, *rest):
        decoded.extend(sample.path for sample in samples)
        return encode(root, samples, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(encoder, "encode", recording)
        yield decoded


@contextlib.contextmanager
def recording_hashes():
    """The paths that a build in memory decodes for a look-alike hash."""
    from beam_pipeline.pipeline import look_hashes

    paths, opened = [], look_hashes._opened
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(look_hashes, "_opened", lambda sample, *rest: paths.append(sample.path) or opened(sample, *rest))
        yield paths


@contextlib.contextmanager
def recording_reads(root):
    """The files below `root` that this process reads."""
    from beam_pipeline.filesystems.local import LocalFolder

    names, read = set(), LocalFolder._read

    def recording(self, name, *rest):
        if (path := Path(self.url(name))).is_relative_to(root):
            names.add(str(path.relative_to(root)))
        return read(self, name, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LocalFolder, "_read", recording)
        yield names


def finished_shards(output):
    """The time of each shard that a running build has recorded as finished."""
    entries = [entry for file in output.glob("work/*.done") for entry, _ in json.loads(file.read_text())["shards"]]
    return {output / entry["path"]: (output / entry["path"]).stat().st_mtime_ns for entry in entries}


def command(*arguments, **options):
    """Runs the real command in a process of its own."""
    words = [sys.executable, "-m", "beam_pipeline", *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, timeout=240, **options)


def cli(capsys, *arguments):
    """Runs the command in this process. A build runs in memory."""
    import in_memory

    from beam_pipeline.cli.main import main

    capsys.readouterr()
    with in_memory.engine():
        status = main(list(map(str, arguments)))
    return status, *capsys.readouterr()


@dataclass
class Built:
    input: Path
    output: Path

    def copied_to(self, folder):
        return Built(shutil.copytree(self.input, folder / "images"), shutil.copytree(self.output, folder / "dataset"))

    @property
    def manifest(self):
        return json.loads((self.output / "manifest.json").read_text())

    @property
    def rows(self):
        found = []
        for part in self.manifest["files"]:
            found += pq.read_table(io.BytesIO((self.output / part).read_bytes())).to_pylist()
        assert len({row["path"] for row in found}) == len(found)
        return {row["path"]: row for row in found}

    @property
    def records(self):
        import tensorflow as tf

        found = {}
        for shard in self.manifest["shards"]:
            for record in tf.data.TFRecordDataset(str(self.output / shard["path"])).as_numpy_iterator():
                values = features_of(record)
                assert values["image/filename"].decode() not in found
                found[values["image/filename"].decode()] = values | {"shard": shard}
        return found

    @property
    def shard_bytes(self):
        return {shard["path"]: (self.output / shard["path"]).read_bytes() for shard in self.manifest["shards"]}

    def open(self, **options):
        from beam_pipeline.reader import open_dataset

        return open_dataset(self.output, **options)

    def batches(self, reader, batch_size, **options):
        """Those of every split, in numpy. `reader` is "loader" or "batches"."""
        data = self.open()
        for split in data.splits:
            if reader == "loader":
                yield from data.loader(split, batch_size, processes=0, **options)
            else:
                yield from data.batches(split, batch_size, **options).as_numpy_iterator()

    def images(self, reader="loader", **options):
        """Every image without its padding, by path."""
        found = {}
        for batch in self.batches(reader, 16, **options):
            for path, image, (height, width) in zip(batch["path"], batch["image"], batch["size"], strict=True):
                assert as_text(path) not in found
                assert not image[height:].any() and not image[:, width:].any()
                found[as_text(path)] = image[:height, :width]
        return found

    def images_of_both_readers(self, **options):
        """Those of tf.data, which the loader's must equal."""
        expected, found = self.images("batches", **options), self.images("loader", **options)
        level = 1 / min(self.open().std) if options.get("normalize", True) else 1
        most = level * (1.001 if "output_size" in options else 0.2)  # only float16 needs any room
        assert found.keys() == expected.keys()
        for path, image in found.items():
            assert (image.dtype, image.shape) == (expected[path].dtype, expected[path].shape), path
            assert np.abs(image.astype(np.float32) - expected[path]).max() <= most, path
        return expected


def as_text(value):
    return value.decode() if isinstance(value, bytes) else value
