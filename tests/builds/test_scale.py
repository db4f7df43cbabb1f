"""What must stay level as a dataset grows, shown by counting bytes and samples, never by timing."""

import dataclasses
import pickle
import shutil
from collections import Counter, defaultdict

import in_memory
import kit
import pytest
import synthetic
from in_memory import build
from stages import Bench, items

from beam_pipeline.build import carry_out, make_request
from beam_pipeline.filesystems import open_folder
from beam_pipeline.format import versions
from beam_pipeline.format.samples import Sample
from beam_pipeline.pipeline.elements import Labelled, Listed, OldShards, Placed
from beam_pipeline.pipeline.flow import All, Many
from beam_pipeline.pipeline.flow.memory import InMemory
from beam_pipeline.pipeline.flow.steps import Sender
from beam_pipeline.pipeline.graph import Build
from beam_pipeline.pipeline.sizes import BlockSizes, Partitions
from beam_pipeline.pipeline.stages import find_duplicates, read_headers
from beam_pipeline.pipeline.stages.assign_shards import AssignShards
from beam_pipeline.planning.dataset import DatasetPlan
from beam_pipeline.progress import Progress


def side_input_bytes(built):
    """Runs an update, and returns the size of the side inputs of every step but the commit."""
    kit.put(built.input, "circle/new.png")
    next(built.input.glob("square/*")).unlink()
    sizes = []

    class Measuring(InMemory):
        def process(self, name, source, step, sides):
            if name not in ("MakeManifest", "Report", "Commit"):
                collections = [side.collection if isinstance(side, All) else side for side in sides]
                sizes.extend(len(pickle.dumps(side.data)) for side in collections if isinstance(side, Many))
            return super().process(name, source, step, sides)

    _ = Measuring().just("Name", "name") | Build(make_request(built.input, built.output, {}, locked=True), None)
    return sizes


def test_no_side_input_before_the_commit_grows_with_the_shards(demo, tmp_path):
    few, many = demo.copied_to(tmp_path / "few"), demo.copied_to(tmp_path / "man")
    build(many.input, many.output, rebuild=True, shard_mb=0.001)
    assert len(many.manifest["shards"]) == 360 > 8 * len(few.manifest["shards"])
    with_few, with_many = side_input_bytes(few), side_input_bytes(many)
    assert len(with_few) > 40 and many.manifest["changes"] == {"added": 1, "changed": 0, "removed": 1}
    assert with_many == pytest.approx(with_few, abs=150)


def test_a_hundred_thousand_shards_leave_the_run_and_the_plan_small(small):
    output, shards = open_folder(small.output), list(synthetic.old_shards(100_000))
    manifest = dataclasses.replace(versions.load(output), version=2, shards=[old.entry.shard for old in shards])
    versions.publish(output, manifest)
    bench = Bench(small.input, small.output)
    lost = kit.sample("lost", stored=next(synthetic.stored_images(1)).stored._replace(shard=shards[7].entry.shard.path))
    rest = Labelled([lost.leave_out("ignored", "loose_image")])
    inputs = (
        bench.given(Placed(synthetic.new_images(100))),
        bench.given(rest),
        bench.given(*OldShards.of(shards, 2000)),
    )
    stage = AssignShards(bench.run, bench.given(DatasetPlan([], synthetic.BUCKETS)), bench.request)
    (run,), tasks, kept, (plan,) = bench.results(bench.run, *(inputs | stage))
    assert (run.version, len(items(kept)), len(tasks)) == (3, 99_999, 16 + 1) and max(map(len, kept)) < 100
    assert len(pickle.dumps(manifest)) > 15e6 and len(pickle.dumps(run)) < 4000 and len(pickle.dumps(plan)) < 1000


def test_a_sample_costs_a_shuffle_about_as_much_among_a_hundred_million_as_among_few():
    samples = [Sample(source) for source in synthetic.listed(200_000)]

    def bytes_each(total):
        sender, sent = Sender(Listed, read_headers._by_path), []
        sender.start_bundle()
        for block in Listed.of(samples, 2000):
            sent += sender.process(block, Partitions(BlockSizes(), total))
        return sum(len(data) for _, data in sent) / sum(len(Listed.unpack(data)) for _, data in sent)

    assert bytes_each(10**8) < 1.5 * bytes_each(35_000)


def test_files_that_share_a_fingerprint_are_hashed_and_compared_on_all_workers(tmp_path, monkeypatch):
    built, hashed, met = kit.Built(tmp_path / "in", tmp_path / "out"), [], []
    for number in range(400):
        kit.put(built.input, f"{'ab'[number % 2]}/{number}.bmp", kit.bordered_bmp(number % 390))
    read, settle = find_duplicates.read_whole, find_duplicates.settle
    monkeypatch.setattr(find_duplicates, "read_whole", lambda root, some: hashed.append(len(some)) or read(root, some))
    monkeypatch.setattr(find_duplicates, "settle", lambda some, *rest: met.append(len(some)) or settle(some, *rest))
    options = {"split": "train=0.5,val=0.5", "shapes": "16x16", "look_alikes": "ignore"}
    with in_memory.engine():
        carry_out(make_request(built.input, built.output, options, sizes=BlockSizes(samples=20)), Progress())
    assert len({row["fingerprint"] for row in built.rows.values()}) == 1
    assert (sum(hashed), sum(met)) == (400, 400) and max(hashed + met) < 40
    assert kit.nonzero(built.manifest["duplicates"]) == {"groups": 10, "extra_copies": 10}


@pytest.mark.parametrize("look_alikes", ["ignore", "group"])
def test_unchanged_images_cross_only_the_shuffles_that_they_must(demo, tmp_path, monkeypatch, look_alikes):
    built, crossed, process = demo.copied_to(tmp_path), defaultdict(Counter), Sender._flush
    first, twin, *_ = sorted(built.rows)
    (built.input / first).unlink()
    shutil.copy(built.input / twin, built.input / "square/copy.png")
    unchanged = built.rows.keys() - {first}

    def recording(sender):
        for _, data in (sent := list(process(sender))):
            block = sender._kind.unpack(data)
            paths = (getattr(item, "path", None) for item in block)
            crossed[sender._keyed.__name__, type(block).__name__].update(path for path in paths if path in unchanged)
        return sent

    monkeypatch.setattr(Sender, "_flush", recording)
    build(built.input, built.output, look_alikes=look_alikes)
    assert built.manifest["changes"] == {"added": 1, "changed": 0, "removed": 1}
    compared = {"ignore": ("_by_content", "Labelled"), "group": ("_by_cluster", "Hashed")}[look_alikes]
    searched = look_alikes == "group"
    assert {name: paths for name, paths in crossed.items() if paths} == {
        ("_by_path", "Listed"): dict.fromkeys(unchanged, 2),  # as listed, and as the table has it
        compared: dict.fromkeys(unchanged if searched else [twin], 1),
        ("_rest_by_path", "Finished"): dict.fromkeys(unchanged, 1),  # a note of the change time, new in this copy
        ("_by_digest", "SamplesAndCopies"): dict.fromkeys(unchanged, 1) | {twin: 1 + searched},
    }
