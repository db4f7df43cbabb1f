"""Opening many files at once."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from beam_pipeline.filesystems.folder import Folder
from beam_pipeline.format.samples import Sample
from beam_pipeline.imaging import headers, identity
from beam_pipeline.settings import Settings

# Cached headers are work for the interpreter. Two threads would trade its lock at every read, at half the speed.
_one_at_a_time = threading.Lock()
_TRIAL_FILES = 64
_WAITING_THREADS = 8


def read_headers(root: Folder, samples: list[Sample], settings: Settings) -> list[Sample]:
    def inspect(sample: Sample) -> Sample:
        sample = headers.probe(root, sample, settings)
        return identity.with_fingerprint(root, sample) if settings.compares_files else sample

    return _apply(root, samples, inspect)


def read_whole(root: Folder, samples: list[Sample]) -> list[Sample]:
    """Gives each sample its SHA-256."""
    return _apply(root, samples, lambda sample: identity.with_sha256(root, sample))


def _apply(root: Folder, chosen: list[Sample], change: Callable[[Sample], Sample]) -> list[Sample]:
    done: list[Sample] = []
    if root.parallel_requests == 1:
        with _one_at_a_time:
            while len(done) < len(chosen):
                began, worked = time.perf_counter(), time.thread_time()
                done += map(change, chosen[len(done) : len(done) + _TRIAL_FILES])
                if time.perf_counter() - began > 4 * (time.thread_time() - worked):
                    break  # mostly waiting, as on a network mount or a cold disk
    with ThreadPoolExecutor(max(root.parallel_requests, _WAITING_THREADS)) as pool:
        return done + list(pool.map(change, chosen[len(done) :]))
