"""Finding the files that have the same bytes as a new one."""

from collections.abc import Container, Iterator

from beam_pipeline.format.samples import Sample
from beam_pipeline.imaging.decoding.inspection import read_whole
from beam_pipeline.pipeline import flow
from beam_pipeline.pipeline.elements import Labelled
from beam_pipeline.pipeline.flow import Many, One, stage
from beam_pipeline.pipeline.run import Run
from beam_pipeline.pipeline.sizes import BlockSizes, Partitions
from beam_pipeline.planning.duplicates import Fingerprints, settle, shared_fingerprints


@stage
def FindDuplicates(
    samples: Many[Labelled], run: One[Run], partitions: One[Partitions], sizes: BlockSizes
) -> Many[Labelled]:
    """Takes all samples. Returns the new images, with identical files in one block.

    Such files get their SHA-256, and inherit a split or are left out.
    """
    count = flow.Count(Fingerprints, Fingerprints.add, sizes.fingerprint_matches)
    by_content = flow.Regroup(Labelled, _by_content, partitions, samples | "CountFingerprints" >> count, run)
    return samples | "ByContent" >> by_content | "Compare" >> flow.Map(_compare, run)


def _by_content(samples: Labelled, fingerprints: Fingerprints, run: Run) -> Iterator[tuple[int, Sample]]:
    """New files with a common fingerprint are hashed here, while they are spread over all workers."""
    compared = [sample for sample in samples if sample.is_new_image or fingerprints.may_match_a_new_file(sample)]
    return ((fingerprints.key(sample), sample) for sample in _hashed(compared, fingerprints.common, run))


def _compare(samples: Labelled, run: Run) -> Labelled:
    # A new image that vanished as it was hashed has no fingerprint any more. Every possible twin has one.
    new = {sample.path for sample in samples if sample.is_new_image or sample.digests.fingerprint is None}
    hashed, settings = _hashed(samples, shared_fingerprints(samples), run), run.settings
    # A row's or an annotation's own split counts before a twin's.
    settled = settle(hashed, settings.drop_duplicates, settings.generated_splits, settings.lists_images)
    return Labelled(sample for sample in settled if sample.path in new)


def _hashed(samples: list[Sample], fingerprints: Container[int | None], run: Run) -> list[Sample]:
    """Gives the new images with these fingerprints their SHA-256."""
    unread = [s for s in samples if s.digests.fingerprint in fingerprints and s.is_new_image and not s.sha256]
    run.count("compare", files=len(unread), bytes=sum(sample.source.bytes for sample in unread))
    read = {sample.path: sample for sample in read_whole(run.request.files, unread)}
    run.advance("Planning")
    return [read.get(sample.path, sample) for sample in samples]
