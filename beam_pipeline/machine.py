"""The cores and the memory that this process may use: the machine's, or less if its container or job has a limit."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def cores(root: Path = Path("/")) -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [*_limits(root, "", "cpu.max"), *_limits(root, "cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([allowed, *(math.ceil(quota / period) for quota, period in quotas)])


def memory(root: Path = Path("/")) -> int:
    """In bytes."""
    limits = [*_limits(root, "", "memory.max"), *_limits(root, "memory", "memory.limit_in_bytes")]
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *(limit for (limit,) in limits)])


def _limits(root: Path, controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in these files, for each Linux control group around this process that sets a limit.

    Version 1 has a tree for each controller. Version 2 has one tree, whose controller is "".
    """
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controller in controllers.split(","):
            own = PurePosixPath(group.lstrip("/"))
            for folder in (root / "sys/fs/cgroup" / controller / path for path in (own, *own.parents)):
                with contextlib.suppress(OSError):  # a container sees its own group as the top, and none below it
                    words = [word for file in files for word in (folder / file).read_text().split()]
                    if all(map(str.isdigit, words)):  # else "max" or "-1"
                        yield list(map(int, words))
