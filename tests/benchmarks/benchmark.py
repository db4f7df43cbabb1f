"""Runs beam-pipeline and its peers in turn, on the same files and cores. docs/performance.md has the results."""

import argparse
import contextlib
import math
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
from functools import cached_property, partial
from pathlib import Path
from unittest import mock

import inputs
from contenders import RESOLUTION
from PIL import Image
from timing import QUIET, in_turn, timed

ROOT = Path(__file__).resolve().parents[2]
FLOWERS, CAMERA, COCO, MASKED, PACKED = 35_000, 1_800, 118_000, 10_000, 10_000
STORE_SECONDS = 0.03


def contender(*arguments):
    return timed([sys.executable, Path(__file__).with_name("contenders.py"), *arguments], arguments[1])


def build(source, output, *options, fresh=True, code=None, cached=None):
    """`code` is a folder with another version of the package. `cached` is where a store has the source."""
    if fresh:
        shutil.rmtree(output, ignore_errors=True)
    return timed([sys.executable, "-m", "beam_pipeline", "build", source, output, *options], cached or source, code)


@contextlib.contextmanager
def slow_store(root):
    """Builds that start within the block reach it. It shares the cores with them."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = [sys.executable, Path(__file__).with_name("slow_store.py"), root, str(port), str(STORE_SECONDS)]
    variables = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "test")
    variables |= {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}", "AWS_DEFAULT_REGION": "us-east-1"}
    with subprocess.Popen(words, stdout=subprocess.PIPE) as server, mock.patch.dict(os.environ, variables):
        try:
            server.stdout.readline()
            yield
        finally:
            server.kill()


def compile_package(root):
    """As pip does. Where Python is told to write no bytecode, every process would otherwise compile it anew."""
    subprocess.run([sys.executable, "-m", "compileall", "-q", root / "beam_pipeline"], check=True)


class Suite:
    """Each public method is one benchmark."""

    def __init__(self, data, work, rounds, against):
        self._data, self._work, self._rounds, self._against = data, work, rounds, against
        compile_package(ROOT)

    @cached_property
    def _versions(self):
        """The folder of each version of the package that is timed, by its name."""
        if not self._against:
            return {"beam-pipeline": None}
        (other := self._fresh("other-version")).mkdir()
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", self._against, "beam_pipeline"])
        subprocess.run(["tar", "-xC", other], input=archive, check=True)
        compile_package(other)
        return {"beam-pipeline": None, self._against: other}

    def _input(self, name, sources, count, **options):
        return inputs.made(self._work / name, lambda folder: inputs.copies(sources, folder, count, **options))

    @cached_property
    def _originals(self):
        return inputs.originals(self._data / "flowers")

    @cached_property
    def _flowers(self):
        return self._input("flowers", self._originals, FLOWERS)

    @cached_property
    def _packed(self):
        return inputs.made(self._work / "packed", partial(inputs.packed, self._originals, count=PACKED))

    def _fresh(self, name):
        shutil.rmtree(self._work / name, ignore_errors=True)
        return self._work / name

    def _peers(self, source):
        paths, urls = sorted(source.glob("*/*.jpg")), self._work / f"{source.name}.txt"
        urls.write_text("".join(f"{path.as_uri()}\n" for path in paths))
        # keep_ratio fixes the shorter side. This one gives the mean pixel count that we store.
        sizes = [Image.open(path).size for path in paths[:: len(paths) // 499]]
        pixels = statistics.mean(min(w * h, RESOLUTION**2) for w, h in sizes)
        side = round(math.sqrt(pixels / statistics.mean(max(size) / min(size) for size in sizes)))
        cores = os.cpu_count()
        img2dataset = [ROOT / ".venv-peers/bin/img2dataset", urls, "--resize_mode=keep_ratio", f"--image_size={side}"]
        img2dataset += [
            f"--processes_count={cores}",
            "--thread_count=4",
            "--output_format=parquet",
            "--extract_exif=False",
        ]
        img2dataset += [f"--number_sample_per_shard={len(paths) // (5 * cores)}"]
        return {
            "img2dataset": lambda: timed([*img2dataset, f"--output_folder={self._fresh('peer')}"], source),
            "Pillow pool": lambda: contender("pillow_pool", source, self._fresh("peer")),
            "floor: scaled decoding alone": lambda: contender("floor", source),
        }

    def waste(self):
        self._script("waste.py", self._data / "sizes")

    def flowers(self):
        added, ours = self._flowers / "roses" / "added", {}

        def with_more(update):
            inputs.copies(self._originals, added, FLOWERS // 100, first=FLOWERS)
            try:
                return update()
            finally:
                shutil.rmtree(added)

        for name, code in self._versions.items():
            run = partial(build, self._flowers, self._work / ("other-out" if code else "flowers-out"), code=code)
            ours[name] = partial(run, "--resolution", RESOLUTION)
            ours[f"  {name}, nothing changed"] = partial(run, fresh=False)
            ours[f"  {name}, 1% added"] = partial(with_more, partial(run, fresh=False))
        in_turn(f"Build {FLOWERS:,} flowers", ours | self._peers(self._flowers), self._rounds)

    def camera(self):
        source = self._input("camera", inputs.originals(self._data / "camera"), CAMERA)
        ours = {"beam-pipeline": partial(build, source, self._work / "out", "--resolution", RESOLUTION)}
        draft = {"Pillow pool, with draft()": lambda: contender("pillow_pool", source, self._fresh("peer"), "draft")}
        in_turn(f"Build {CAMERA:,} camera photos", ours | self._peers(source) | draft, self._rounds)

    def start_up(self):
        run = partial(build, self._data / "flowers", self._work / "out", "--resolution", RESOLUTION)
        contenders = {name: partial(run, code=code) for name, code in self._versions.items()}
        in_turn("Build the 500 flowers", contenders, self._rounds)

    def reading(self):
        dataset = self._work / "flowers-out"
        build(self._flowers, dataset, "--resolution", RESOLUTION, fresh=False)
        normalized = {
            "beam-pipeline": partial(contender, "read_ours", dataset, "normalize"),
            "image_dataset_from_directory": partial(contender, "read_keras", self._flowers),
        }
        in_turn(f"Read {FLOWERS:,} normalized images", normalized, self._rounds)
        plain = {
            "beam-pipeline": partial(contender, "read_ours", dataset),
            "parsing and decoding alone": partial(contender, "read_bare", dataset),
        }
        in_turn(f"Read {FLOWERS:,} uint8 images", plain, self._rounds)

    @cached_property
    def _served(self):
        """A folder with the built flowers, and the same JPEGs packed for the loader's peers."""
        dataset = self._work / "served/flowers"
        build(self._flowers, dataset, "--resolution", RESOLUTION, fresh=False)
        inputs.made(dataset.with_name("peers"), partial(self._with_pytorch, "peer_loaders.py", dataset))
        return dataset.parent

    @cached_property
    def _ten_million(self):
        return inputs.made(
            self._served / "ten-million", partial(inputs.repeated, self._served / "flowers", count=10**7)
        )

    def _with_pytorch(self, script, *arguments):
        subprocess.run([ROOT / "tests/frameworks/setup.sh"], check=True)
        python, here = ROOT / ".venv-frameworks/bin/python", Path(__file__).parent
        install = [python, "-m", "pip", "install", "--quiet", "--no-deps", "-c", ROOT / "requirements.txt"]
        install += ["-r", here / "loader-requirements.txt", "--target"]
        libraries = inputs.made(self._work / "libraries", lambda folder: subprocess.run([*install, folder], check=True))
        variables = os.environ | QUIET | {"PYTHONPATH": str(libraries)}
        subprocess.run([python, here / script, *map(str, arguments)], env=variables, check=True)

    def loader(self):
        self._with_pytorch("loaders.py", "tensors", self._flowers, self._served / "flowers", self._rounds)

    def loader_uint8(self):
        self._with_pytorch("loaders.py", "uint8", self._served / "peers", self._served / "flowers", self._rounds)

    def streaming(self):
        with slow_store(self._ten_million.parent):
            self._with_pytorch("streams.py", "streaming", self._served, self._rounds)

    def mixing(self):
        def class_by_class(dataset):
            source = self._fresh("arriving")
            for folder in sorted(self._flowers.iterdir()):
                shutil.copytree(folder, source / folder.name, copy_function=os.link)
                build(source, dataset, "--resolution", RESOLUTION, fresh=False)

        with slow_store(inputs.made(self._served / "by-class", class_by_class).parent):
            self._with_pytorch("streams.py", "mixing", self._served, 1)

    def selecting(self):
        self._with_pytorch("streams.py", "selecting", self._ten_million.parent, self._rounds)

    def first_batch(self):
        shapes = [(height, 2400 // height) for height in range(20, 84)]
        source, dataset = self._input("shapes", inputs.in_shapes(self._originals, shapes), FLOWERS), self._work / "many"
        listed = ",".join(f"{height}x{width}" for height, width in shapes)
        build(source, dataset, "--shapes", listed, "--shard-mb", 0.0277, fresh=False)
        words = [sys.executable, Path(__file__).with_name("contenders.py"), "first_batch", dataset]
        runs = [subprocess.check_output(words, env=os.environ | QUIET).split() for _ in range(self._rounds)]
        loading, reading = (statistics.median(map(float, column)) for column in zip(*runs, strict=True))
        print(f"\nThe first batch of {len(shapes)} buckets and {len(list(dataset.glob('shards/*.tfrecord'))):,} shards")
        print(f"{reading:.1f} CPU-seconds, after {loading:.1f} to import TensorFlow")

    def training(self):
        source, dataset = self._data / "flowers", self._work / "out"
        build(source, dataset)
        contenders = {
            "beam-pipeline": partial(contender, "train_ours", dataset),
            "padded_batch": partial(contender, "train_padded", source),
        }
        in_turn("Train on the 500 flowers at native size", contenders, self._rounds)

    def encodings(self):
        names, source = ("auto", "jpeg", "png", "raw", "float16"), self._data / "flowers"
        options = ("--resolution", RESOLUTION, "--encoding")
        builds = {name: partial(build, source, self._work / name, *options, name) for name in names}
        in_turn("Build the 500 flowers", builds, self._rounds)
        reads = {name: partial(contender, "read_ours", self._work / name, "normalize", 20) for name in names}
        in_turn("Read them 20 times, normalized", reads, self._rounds)
        for name in names:
            size = sum(path.stat().st_size for path in (self._work / name).glob("shards/*.tfrecord"))
            print(f"{name}: {size / 500 / 1000:.0f} kB an image")

    def growth(self):
        mixed, same = inputs.small(self._originals), inputs.small(self._originals, one_size=True)
        sources = {
            "35,000": self._input("small", mixed, FLOWERS),
            "350,000": self._input("small-x10", mixed, 10 * FLOWERS),
            "35,000 of one class and size": self._input("one-class", same, FLOWERS, classes=1),
            "35,000 in 10,000 classes": self._input("many-classes", mixed, FLOWERS, classes=10_000),
        }
        builds = {name: partial(build, source, self._work / f"{source.name}-out") for name, source in sources.items()}
        found = in_turn("Build small images", builds, self._rounds)
        print(f"{(found['350,000'].peak_mb - found['35,000'].peak_mb) * 1000 / (9 * FLOWERS):.2f} kB an added image")
        print(f"{found['350,000'].main_cpu * 1000 / (10 * FLOWERS):.3f} ms of the main process for each of 350,000")
        reads = {
            name: partial(contender, "read_ours", self._work / f"{sources[name].name}-out", "normalize")
            for name in ("35,000", "350,000")
        }
        in_turn("Read small images", reads, self._rounds)

    def archives(self):
        root, output = self._packed, self._work / "out"
        names = {
            "folders": "files",
            "a zip": "one.zip",
            "a tar": "one.tar",
            "Parquet": "one.parquet",
            "a .tar.gz": "one.tar.gz",
        }
        builds = {name: partial(build, root / path, output, "--resolution", RESOLUTION) for name, path in names.items()}
        in_turn(f"Build {PACKED:,} flowers from a disk", builds, self._rounds)

    def object_store(self):
        root, options = self._packed, ("--resolution", RESOLUTION)
        builds = {"from a disk": partial(build, root / "files", self._work / "out", *options)}
        with slow_store(root):
            for name, key in {"files": "files", "one zip": "one.zip", "ten tars": "shards"}.items():
                run = partial(build, f"s3://bucket/{key}", self._work / "out", *options, cached=root / key)
                builds |= {f"{name} on the store": run} | {
                    f"  the same, {version}": partial(run, code=code)
                    for version, code in self._versions.items()
                    if code and key == "files"
                }
            in_turn(f"Build {PACKED:,} flowers from a store that answers in {STORE_SECONDS:g} s", builds, self._rounds)

    def archive_growth(self):
        mixed, builds = inputs.small(self._originals), {}
        for name, count in (("small", FLOWERS), ("small-x10", 10 * FLOWERS)):
            source = self._input(name, mixed, count)
            archive = inputs.made(self._work / f"{name}-packed.zip", partial(inputs.zipped, source))
            builds |= {
                f"{count:,} {kind}": partial(build, it, self._work / "out")
                for kind, it in (("files", source), ("members", archive))
            }
        found = in_turn("Build small images", builds, self._rounds)
        for kind in ("files", "members"):
            growth = found[f"{10 * FLOWERS:,} {kind}"].peak_mb - found[f"{FLOWERS:,} {kind}"].peak_mb
            print(f"{kind}: {growth * 1000 / (9 * FLOWERS):.2f} kB an added image")

    def table(self):
        source = self._input("small-x10", inputs.small(self._originals), 10 * FLOWERS)
        table, output = inputs.table(source, self._work / "labels.csv"), self._work / "out"
        columns = (f"--column={role}" for role in ("label=species", "tags=tags", "values=age,weight", "text=caption"))
        contenders = {
            "from folders": partial(build, source, output),
            "from a table": partial(build, source, output, f"--table={table}", *columns),
        }
        in_turn(f"Build {10 * FLOWERS:,} small images", contenders, self._rounds)

    def coco(self):
        source, output = self._input("small-coco", inputs.small(self._originals), COCO), self._work / "out"
        contenders = {"from folders": partial(build, source, output)}
        for name, points in (("polygons", 28), ("boxes", 0)):  # the first is as COCO's own train2017
            file = inputs.made(self._work / f"{name}.json", partial(inputs.coco, source, size=500e6, points=points))
            contenders[f"from 500 MB of {name}"] = partial(build, source, output, f"--annotations={file}")
        in_turn(f"Build {COCO:,} small images", contenders, self._rounds)

    def masks(self):
        source = inputs.made(self._work / "masked", partial(inputs.with_masks, self._originals, count=MASKED))
        run = partial(build, source, self._work / "out", "--resolution", RESOLUTION, f"--masks={source}/masks")
        contenders = {name: partial(run, code=code) for name, code in self._versions.items()}
        in_turn(f"Build {MASKED:,} flowers with masks", contenders, self._rounds)

    def split(self):
        source = inputs.made(self._work / "distinct", partial(inputs.distinct, self._originals, count=FLOWERS))
        self._with_split(f"Build {FLOWERS:,} distinct flowers with --split", source)

    def split_growth(self):
        source = inputs.made(self._work / "noise", partial(inputs.noise, count=10 * FLOWERS))
        self._with_split(f"Build {10 * FLOWERS:,} small distinct images with --split", source)

    def _with_split(self, title, source):
        run = partial(build, source, self._work / "out", "--resolution", RESOLUTION, "--split", "train=0.8,val=0.2")
        contenders = {"--look-alikes ignore": partial(run, "--look-alikes", "ignore"), "with look-alikes": run}
        in_turn(title, contenders, self._rounds)

    def look_alikes(self):
        self._script("look_alikes.py", self._data / "flowers", self._fresh("copies"))

    def hashes(self):
        for millions, engine in ((1, "beam"), (1, "lean"), (10, "lean")):
            self._script("many_hashes.py", self._work / "hashes", millions, engine)

    def _script(self, *words):
        script, *arguments = map(str, words)
        subprocess.run(
            [sys.executable, Path(__file__).with_name(script), *arguments], env=os.environ | QUIET, check=True
        )

    def control_plane(self):
        self._script("control_plane.py")


def main():
    names = [name for name in vars(Suite) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--against", metavar="COMMIT", help="also time that commit, in flowers, start_up, masks and object_store"
    )
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data", help="holds flowers/ and camera/")
    parser.add_argument(
        "--work", type=Path, default=Path(tempfile.gettempdir(), "beam-pipeline-benchmark"), help="25 GB"
    )
    args = parser.parse_args()
    if not (args.data / "flowers").is_dir():
        parser.error(f"{args.data} has no flowers/ folder; give --data")
    args.work.mkdir(parents=True, exist_ok=True)
    suite = Suite(args.data.resolve(), args.work.resolve(), args.rounds, args.against)
    for name in args.only:
        getattr(suite, name)()


if __name__ == "__main__":
    main()
