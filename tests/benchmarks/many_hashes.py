"""Times the stage FindLookAlikes on made-up hashes, as a local build runs it.

Arguments: a folder, the millions, and `beam` or `lean`. Beam's local runner keeps several copies of every shuffle, and
ten million fit in 24 GB only with the lean engine below. Both give the stage's steps to the same worker processes.

In each million, 100,000 are copies of others and 50,000 are near-blank. The hashes are made once, which is not timed.
"""

import contextlib
import hashlib
import resource
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from beam_pipeline import process
from beam_pipeline.build import make_request
from beam_pipeline.format.samples import Change, Digests, Header, Look, Sample, Source
from beam_pipeline.imaging.looks import hashes, spectrum
from beam_pipeline.pipeline import flow
from beam_pipeline.pipeline.elements import Labelled
from beam_pipeline.pipeline.flow.blocks import PackedBlock
from beam_pipeline.pipeline.flow.memory import InMemory
from beam_pipeline.pipeline.local.handing_out import HandedOut
from beam_pipeline.pipeline.local.libraries import unused_libraries
from beam_pipeline.pipeline.local.workers import working
from beam_pipeline.pipeline.run import Run
from beam_pipeline.pipeline.sizes import Partitions
from beam_pipeline.pipeline.stages.find_look_alikes import FindLookAlikes
from beam_pipeline.progress import Progress, Work
from beam_pipeline.sources.labels.folders import Layout, Reading
from beam_pipeline.tally import Tally
from beam_pipeline.targets import Targets

BLOCK, COPIES, BLANK = 2000, 200, 100


def spectra(number):
    """Of a block's pictures. Their detail falls off at different rates, so some are simple and have similar keys."""
    rng = np.random.default_rng(number)
    falling = np.maximum(spectrum.RADIUS, 1) ** -rng.uniform(1, 1.9, (BLOCK, 1, 1, 1)).astype(np.float32)
    waves = rng.standard_normal((BLOCK, 4, *spectrum.RADIUS.shape), np.float32) * falling
    found = 450 * (waves[:, :1] + 0.4 * waves[:, 1:])
    found[-BLANK:] /= 200
    found[..., 0, 0] = 4000
    return found


def make_block(file):
    """Its first pictures are copies of some in a neighbouring block: mirrored, a little brighter, and noisy."""
    number = int(file.stem)
    own, others = spectra(number), spectra(number ^ 1)[COPIES : 2 * COPIES]
    own[:COPIES] = 1.05 * others * spectrum.FLIPS[1] + np.random.default_rng([number, 1]).normal(0, 1, others.shape)
    made = (hashes.hashes_of([hashes.Glance(it, (375, 500), False) for it in some]) for some in np.split(own, 40))
    block = Labelled()
    for at, look_hash in enumerate(it for some in made for it in some):
        path, label = f"class{at % 100}/{number}-{at}.jpg", f"class{at % 100}"
        parts = {"digests": Digests(at, hashlib.sha256(path.encode()).hexdigest()), "look": Look(look_hash)}
        header = Header("jpeg", 375, 500, lossy=True)
        block.append(Sample(Source(path, 50_000), header, targets=Targets(label), change=Change("added"), **parts))
    file.with_suffix(".part").write_bytes(block.pack())
    file.with_suffix(".part").rename(file)


def each(files: tuple) -> Iterator[Path]:
    return iter(files)


def load(file: Path) -> Iterator[Labelled]:
    yield PackedBlock(Labelled, [file.read_bytes()], BLOCK)


@dataclass
class Found(Tally):
    counts: Counter = field(default_factory=Counter)

    def add(self, samples):
        groups = {}
        for sample in samples:
            self.counts.update(images=1, blank=sample.look.look_hash == hashes.BLANK)
            if sample.look_group:
                number, at = map(int, Path(sample.path).stem.split("-"))
                groups.setdefault(sample.look_group, set()).add(
                    (number ^ 1, at + COPIES) if at < COPIES else (number, at)
                )
        self.counts.update("copies found" if len(it) == 1 else "groups of different pictures" for it in groups.values())


def show(found: Found) -> int:
    print(", ".join(f"{count:,} {name}" for name, count in found.counts.items()))
    return 0


class Lean(InMemory):
    def process(self, name, source, step, sides):
        step = step if step.is_light else HandedOut(step)
        if name in ("Load", "Settle"):  # their blocks are used once, and need not be kept
            return (flow.Many(self, step.run(source.data, [side.data[0] for side in sides])),)
        return super().process(name, source, step, sides)


@contextlib.contextmanager
def engine(name):
    if name == "lean":
        yield Lean()
        return
    from beam_pipeline.pipeline.local.direct import HandingOut, direct_pipeline

    with direct_pipeline() as pipeline:
        yield HandingOut(pipeline)


def main(folder, millions, engine_name):
    folder.mkdir(exist_ok=True)
    files = tuple(folder / f"{number}.block" for number in range(round(millions * 1e6) // BLOCK))
    with ProcessPoolExecutor() as pool:
        list(pool.map(make_block, (file for file in files if not file.exists())))
    began, count = time.perf_counter(), len(files) * BLOCK
    with tempfile.TemporaryDirectory() as temp:
        request = make_request(folder, Path(temp, "out"), {"split": "train=0.8,val=0.2"}, locked=True)
        process.hide(unused_libraries(request))
        layout = Layout(Reading(seeks_look_alikes=True), frozenset(), request.settings, {})
        with working(request, Progress(), temp, is_first=False) as workers, engine(engine_name) as chosen:
            workers.expect_work(Work(files=count))
            just = chosen.just
            sides = (
                just("Run", Run(request, "")),
                just("Layout", layout),
                just("Keys", Partitions(request.sizes, count)),
            )
            samples = just("Files", files) | "Each" >> flow.FlatMap(each) | "Load" >> flow.FlatMap(load)
            settled = samples | FindLookAlikes(*sides, request.settings)
            _ = settled | flow.Count(Found, Found.add) | "Show" >> flow.Map(show)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"{count:,} hashes, {engine_name}: {time.perf_counter() - began:.1f} s, and {peak:.1f} GB in the main process"
    )


if __name__ == "__main__":
    import many_hashes  # the worker processes find its functions under this name

    many_hashes.main(Path(sys.argv[1]), float(sys.argv[2]), sys.argv[3])
