"""Timing whole processes."""

import contextlib
import os
import statistics
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

QUIET = {
    "NO_GCE_CHECK": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
    "LITDATA_DISABLE_VERSION_CHECK": "1",
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "WANDB_MODE": "disabled",
}


class Timing(NamedTuple):
    seconds: float
    peak_mb: float
    cores: float  # busy, on average
    main_cpu: float  # seconds of the first process alone


def timed(command, source, cwd=None):
    """Peak memory is the largest sum of the resident sets of the process and its children."""
    for path in (source, *source.rglob("*")):  # every run finds its input cached
        if path.is_file():
            path.read_bytes()
    os.sync()  # so that no run pays for the writes of the one before
    peak, ended = 0, threading.Event()
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=os.environ | QUIET, cwd=cwd)

        def watch():
            nonlocal peak
            while not ended.wait(0.5):
                peak = max(peak, _resident(process.pid))

        threading.Thread(target=watch, daemon=True).start()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # its own times can be read until it is reaped
        seconds = time.perf_counter() - started
        ticks = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        _, status, usage = os.wait4(process.pid, 0)
        ended.set()
        if status:
            log.seek(0)
            raise RuntimeError(f"{command} failed:\n{log.read().decode(errors='replace')[-3000:]}")
    cores, main_cpu = (usage.ru_utime + usage.ru_stime) / seconds, sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    return Timing(seconds, max(peak, usage.ru_maxrss * 1024) / 1e6, cores, main_cpu)


def _resident(pid):
    with contextlib.suppress(OSError):
        own = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        children = [
            child for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()
        ]
        return own + sum(map(_resident, children))
    return 0


def in_turn(title, contenders, rounds):
    """Runs each contender once a round. A ratio is the median of each round's time over the first contender's."""
    timings = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            timings[name].append(run())
    first = next(iter(timings.values()))
    print(f"\n{title}\n{'':44}{'seconds':>8}{'range':>14}{'ratio':>8}{'peak MB':>9}{'cores':>7}{'main CPU':>10}")
    medians = {}
    for name, runs in timings.items():
        seconds = [run.seconds for run in runs]
        ratio = statistics.median(run.seconds / ours.seconds for run, ours in zip(runs, first, strict=True))
        medians[name] = median = Timing(*map(statistics.median, zip(*runs, strict=True)))
        spread = f"{min(seconds):.1f}-{max(seconds):.1f}"
        usage = f"{median.peak_mb:9.0f}{median.cores:7.2f}{median.main_cpu:10.1f}"
        print(f"{name:44}{median.seconds:8.1f}{spread:>14}{ratio:8.2f}{usage}", flush=True)
    return medians
