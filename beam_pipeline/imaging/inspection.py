"""Opening many files at once, for `build` and `plan` alike."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from beam_pipeline.filesystems.folder import Folder
from beam_pipeline.format.rows import LISTED, Row
from beam_pipeline.imaging import headers, identity
from beam_pipeline.settings import Settings

# Cached headers are work for the interpreter. Two threads would trade its lock at every read, at half the speed.
_one_at_a_time = threading.Lock()
_TRIAL_FILES = 64
_WAITING_THREADS = 8


def probe_new(root: Folder, rows: list[Row], settings: Settings) -> list[Row]:
    def inspect(row: Row) -> Row:
        row = headers.probe(root, row, settings)
        return identity.with_fingerprint(root, row) if settings.compares_files else row

    return _apply(root, rows, inspect, {row.path for row in rows if row.status == LISTED})


def digest_some(root: Folder, rows: list[Row], paths: set[str]) -> list[Row]:
    return _apply(root, rows, lambda row: identity.with_digest(root, row), paths)


def _apply(root: Folder, rows: list[Row], change: Callable[[Row], Row], paths: set[str]) -> list[Row]:
    chosen, others = [row for row in rows if row.path in paths], [row for row in rows if row.path not in paths]
    done: list[Row] = []
    if root.parallel_requests == 1:
        with _one_at_a_time:
            while len(done) < len(chosen):
                began, worked = time.perf_counter(), time.thread_time()
                done += map(change, chosen[len(done) : len(done) + _TRIAL_FILES])
                if time.perf_counter() - began > 4 * (time.thread_time() - worked):
                    break  # mostly waiting, as on a network mount or a cold disk
    with ThreadPoolExecutor(max(root.parallel_requests, _WAITING_THREADS)) as pool:
        return others + done + list(pool.map(change, chosen[len(done) :]))
