"""Decoding the images that have no look-alike hash yet."""

import contextlib
import functools
import hashlib

from beam_pipeline.filesystems.folder import Folder, Missing
from beam_pipeline.format.decisions import Decisions
from beam_pipeline.format.samples import Digests, Look, Sample
from beam_pipeline.imaging.decoding.formats import BadImage
from beam_pipeline.imaging.decoding.glances import glance
from beam_pipeline.imaging.decoding.inspection import fingerprint
from beam_pipeline.imaging.looks.hashes import Glance, hashes_of
from beam_pipeline.pipeline import threads
from beam_pipeline.pipeline.run import Run
from beam_pipeline.sources.labels.folders import Reading


def with_look_hashes(samples: list[Sample], reading: Reading, run: Run) -> list[Sample]:
    """A new image also gets its digests, since its file is read whole."""
    unhashed, done = [sample for sample in samples if sample.lacks_look_hash], dict[str, Sample]()
    run.count("hash", images=len(unhashed), bytes=sum(sample.source.bytes for sample in unhashed))
    for chunk in threads.in_order(functools.partial(_hashed, reading.decided, run), unhashed, run.request):
        run.advance("Hashing images", len(chunk), reading.unhashed)
        done.update((sample.path, sample) for sample in chunk)
    return [done.get(sample.path, sample) for sample in samples]


def _hashed(decided: Decisions, run: Run, samples: list[Sample]) -> list[Sample]:
    files = run.request.files.fetching(sample.source for sample in samples)
    opened = [_opened(sample, files, decided, run) for sample in samples]
    hashes = iter(hashes_of([seen for _, seen in opened if seen]))
    return [sample.with_look(Look(next(hashes))) if seen else sample for sample, seen in opened]


def _opened(sample: Sample, files: Folder, decided: Decisions, run: Run) -> tuple[Sample, Glance | None]:
    try:
        data = files.read(sample.path, expect=sample.source.stamp)
    except Missing as cause:
        return sample if sample.stored else sample.unread(cause), None
    if not sample.stored:
        ends = fingerprint(len(data), lambda start, length: data[start : start + length])
        sample = sample._replace(digests=Digests(ends, hashlib.sha256(data).hexdigest()))
    assert sample.header
    with contextlib.suppress(BadImage, MemoryError):  # the shard writer meets the same, and says so
        return sample, glance(data, sample.header, run.settings, decided)
    return sample, None
