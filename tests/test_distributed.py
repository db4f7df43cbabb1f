import contextlib
import json
import os
import subprocess
import sys

import kit
import numpy as np
import servers

PROGRAM = kit.ROOT / "tests/programs/strategies.py"


def result(process):
    output, errors = process.communicate(timeout=240)
    assert process.returncode == 0, errors
    return json.loads(output.splitlines()[-1])


def start(*arguments, **options):
    return servers.running(
        sys.executable, PROGRAM, *arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options
    )


def assert_one_epoch(demo, runs, replica_batch):
    for step in zip(*runs, strict=True):
        (shape,) = {tuple(shape) for part in step for shape in part["shapes"]}
        assert shape[0] == replica_batch
    expected = sorted(path for path, row in demo.rows.items() if row["split"] == "train")
    assert sorted(path for run in runs for step in run for path in step["paths"]) == expected


def test_fit_under_mirrored_strategy_and_prefetching_to_a_device(demo):
    with start("mirrored", demo.output) as process:
        found = result(process)
    steps = demo.open().steps("train", 20)
    assert (found["announced"], found["updates"]) == (steps, 2 * steps)
    assert_one_epoch(demo, [found["steps"]], 10)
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
    assert first["weights"] == second["weights"] and np.any(first["weights"])
