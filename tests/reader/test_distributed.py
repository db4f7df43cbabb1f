import contextlib
import json
import os
import subprocess
import sys
from collections import Counter

import kit
import numpy as np
import pytest
import servers
import tensorflow as tf

from beam_pipeline.reader.request import Keywords
from beam_pipeline.reader.tfdata.distributing import divided

PROGRAM = kit.ROOT / "tests/support/programs/strategies.py"
PIXELS = 300_000  # as there


def result(process):
    output, errors = process.communicate(timeout=240)
    assert process.returncode == 0, errors
    return json.loads(output.splitlines()[-1])


def start(*arguments, **options):
    return servers.running(
        sys.executable, PROGRAM, *arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options
    )


def assert_one_epoch(demo, runs, replica_batch=None, split="train"):
    """Replicas have one shape at each step, and only a bucket's last step is short or has filler."""
    short, repeats = Counter(), Counter()
    for step in zip(*runs, strict=True):
        ((rows, height, width, _),) = {tuple(shape) for part in step for shape in part["shapes"]}
        replicas = sum(len(part["shapes"]) for part in step)
        short[height, width] += rows != (replica_batch or PIXELS // replicas // (height * width))
        repeats[height, width] += rows * replicas - sum(len(part["paths"]) for part in step)
    assert max(short.values()) == 1 and max(repeats.values()) < replicas
    expected = sorted(path for path, row in demo.rows.items() if row["split"] == split)
    assert sorted(path for run in runs for step in run for path in step["paths"]) == expected


def test_fit_under_mirrored_strategy_and_prefetching_to_a_device(demo):
    with start("mirrored", demo.output) as process:
        found = result(process)
    steps = demo.open().steps("train", 20)
    assert (found["announced"], found["updates"]) == (steps, 2 * steps)
    assert_one_epoch(demo, [found["steps"]], 10)
    assert_one_epoch(demo, [found["steps_by_pixels"]])
    assert_one_epoch(demo, [found["val"]], 10, "val")
    assert {shape[0] for step in found["padded"] for shape in step["shapes"]} == {10}
    assert sum(shape[0] for step in found["ragged"] for shape in step["shapes"]) == demo.open().count("val")
    assert found["accuracy"] == pytest.approx(found["accuracy_alone"])
    assert found["updates_by_pixels"] == len(found["steps_by_pixels"])
    assert found["updates_by_pixels"] == demo.open().steps("train", batch_pixels=PIXELS // 2, num_workers=2)
    assert found["on_device"] and found["difference"] < 1e-5
    assert found["prefetched_length"] == demo.open().steps("val", 8)


def test_two_processes_under_multi_worker_mirrored_strategy(demo):
    cluster = {"worker": [f"localhost:{port}" for port in servers.free_ports(2)]}
    with contextlib.ExitStack() as stack:
        configs = [json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}}) for index in (0, 1)]
        workers = [
            stack.enter_context(start("multi_worker", demo.output, env=os.environ | {"TF_CONFIG": c})) for c in configs
        ]
        first, second = map(result, workers)
    assert_one_epoch(demo, [first["steps"], second["steps"]], 10)
    assert_one_epoch(demo, [first["steps_by_pixels"], second["steps_by_pixels"]])
    assert_one_epoch(demo, [first["val"], second["val"]], 10, "val")
    assert first["weights"] == second["weights"] and np.any(first["weights"])


def test_a_worker_with_several_replicas_divides_batches_of_any_size(demo):
    """On CPUs, MultiWorkerMirroredStrategy gives a worker one replica, so this step is tested alone."""
    for options in ({}, {"as_supervised": True, "mask": True}):
        whole = demo.open()._batches(Keywords("val", batch_pixels=50_000, **options), replicas=3)
        parts = divided(whole, 3).as_numpy_iterator()
        for batch in whole.as_numpy_iterator():
            joined = tf.nest.map_structure(lambda *each: np.concatenate(each), next(parts), next(parts), next(parts))
            tf.nest.map_structure(np.testing.assert_array_equal, joined, batch)
        assert next(parts, None) is None
