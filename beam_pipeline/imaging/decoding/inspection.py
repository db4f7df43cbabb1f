"""Opening many files at once, for their headers and for the digests that tell whether two are identical."""

import functools
import hashlib
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from beam_pipeline.filesystems.folder import READS_IN_FLIGHT, Folder, Missing
from beam_pipeline.format.reasons import IGNORED, OFFLINE
from beam_pipeline.format.samples import Digests, Sample
from beam_pipeline.imaging.decoding import formats, headers
from beam_pipeline.options.settings import Settings
from beam_pipeline.sources.archives.unpacked import Unpacked
from beam_pipeline.sources.labels.captions import is_caption, read_caption

# Cached headers are work for the interpreter. Two threads would trade its lock at every read, at half the speed.
_one_at_a_time = threading.Lock()
_TRIAL_FILES = 16
_TRIAL_SECONDS = 0.2  # a shorter wait may only be for a core
_WAITING_THREADS = 8
_MEMBERS_AT_A_TIME = 128  # whose heads are fetched together. With the gaps between them, up to 35 MB
_END_BYTES = 4096
_BUFFER = 2 << 20


def read_headers(files: Unpacked, samples: list[Sample], settings: Settings) -> list[Sample]:
    def inspect(root: Folder, sample: Sample) -> Sample:
        if sample.source.is_offline:
            return sample.leave_out(IGNORED, OFFLINE)
        if settings.captions and is_caption(sample.path):
            return read_caption(root, sample, settings.text_encoding)
        sample = headers.probe(root, sample, settings)
        # A search for look-alikes reads the whole file anyway.
        return (
            _with_fingerprint(root, sample) if settings.compares_files and not settings.splits_look_alikes else sample
        )

    with formats.strict_pillow():  # once for all files
        done = for_each(files, [it for it in samples if not it.source.locator], functools.partial(inspect, files))
        members = [sample for sample in samples if sample.source.locator]
        for start in range(0, len(members), _MEMBERS_AT_A_TIME):
            near = members[start : start + _MEMBERS_AT_A_TIME]
            root = files.fetching((member.source for member in near), headers.HEAD_BYTES)
            done += for_each(root, near, functools.partial(inspect, root), is_fetched=True)
    return done


def read_whole(root: Folder, samples: list[Sample]) -> list[Sample]:
    """Gives each sample its SHA-256."""
    return for_each(root, samples, lambda sample: _with_sha256(root, sample))


def for_each(
    root: Folder, chosen: list[Sample], change: Callable[[Sample], Sample], is_fetched: bool = False
) -> list[Sample]:
    """`change` reads a little of a file. It gets threads where that means waiting."""
    done: list[Sample] = []
    if is_fetched or root.parallel_requests == 1:
        with _one_at_a_time:
            began, worked = time.perf_counter(), time.thread_time()
            while len(done) < len(chosen):
                done += map(change, chosen[len(done) : len(done) + _TRIAL_FILES])
                if time.perf_counter() - began > max(4 * (time.thread_time() - worked), _TRIAL_SECONDS):
                    break  # mostly waiting, as on a network mount or a cold disk
    threads = READS_IN_FLIGHT if root.parallel_requests > 1 else _WAITING_THREADS
    return done + list(_pool(threads).map(change, chosen[len(done) :]))


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    """One for all blocks of a process, which so bounds its requests."""
    return ThreadPoolExecutor(threads, thread_name_prefix="headers")


def fingerprint(size: int, read: Callable[[int, int], bytes]) -> int:
    """Takes both ends, because uncompressed scans of one size often share their whole white head."""
    ends = b"".join(read(start, min(_END_BYTES, size)) for start in sorted({0, max(0, size - _END_BYTES)}))
    return int.from_bytes(hashlib.sha256(b"%d:%b" % (size, ends)).digest()[:8]) >> 1


def _with_fingerprint(root: Folder, sample: Sample) -> Sample:
    if not sample.is_image:
        return sample
    try:
        found = fingerprint(sample.source.bytes, functools.partial(root.read, sample.path, expect=sample.source.stamp))
    except Missing as cause:
        return sample.unread(cause)
    return sample._replace(digests=Digests(found))


def _with_sha256(root: Folder, sample: Sample) -> Sample:
    digest, size = hashlib.sha256(), sample.source.bytes
    try:
        with root.open(sample.path, size, max(1, min(size, _BUFFER)), sample.source.stamp) as stream:
            while piece := stream.read(min(size, _BUFFER)):
                digest.update(piece)
    except Missing as cause:
        return sample.unread(cause)
    return sample.with_sha256(digest.hexdigest())
