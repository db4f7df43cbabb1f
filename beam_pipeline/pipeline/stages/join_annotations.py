"""Joining the images with their boxes and masks."""

import hashlib
from collections.abc import Iterator

from beam_pipeline.filesystems.folder import Missing
from beam_pipeline.format import upgrade
from beam_pipeline.format.reasons import REJECTED
from beam_pipeline.format.samples import Sample
from beam_pipeline.imaging.decoding import headers, masks
from beam_pipeline.imaging.decoding.inspection import for_each
from beam_pipeline.options.settings import Settings
from beam_pipeline.pipeline import flow
from beam_pipeline.pipeline.elements import Annotations, Inspected, SamplesAndAnnotations, no_files
from beam_pipeline.pipeline.flow import Many, One, stage
from beam_pipeline.pipeline.run import Run
from beam_pipeline.pipeline.sizes import Partitions
from beam_pipeline.sources.annotations.combining import annotated, with_folder_split, without_image
from beam_pipeline.sources.annotations.pairing import ImageFolders, pair
from beam_pipeline.sources.annotations.source import Annotation, AnnotationSources, Surveyed
from beam_pipeline.sources.names import comparable, name_hash
from beam_pipeline.sources.tables.matching import as_unlisted
from beam_pipeline.targets.segmentation import MaskFile

_STAGE = "Reading annotations"


@stage
def JoinAnnotations(
    samples: Many[Inspected], run: One[Run], partitions: One[Partitions], settings: Settings
) -> tuple[Many[Inspected], One[AnnotationSources]]:
    """Adds each image's annotations, and a sample for each annotation that names none. Also gives the sources.

    One worker reads a COCO file, or lists a folder. A file of one image's own is read where it has met that image.
    """
    sources = run | "Survey" >> flow.Map(_survey)
    annotations = sources | "ListAnnotations" >> flow.FlatMap(_list, run)
    nothing = run | "NoFiles" >> flow.Map(no_files)
    folders = (samples, nothing) | "CountFolders" >> flow.Count(ImageFolders, ImageFolders.add, settings)
    by_name = flow.Regroup(SamplesAndAnnotations, (_files_by_name, _annotations_by_name), partitions)
    return (samples, annotations) | "ByName" >> by_name | "Match" >> flow.Map(_match, sources, folders, run), sources


def _survey(run: Run) -> AnnotationSources:
    run.advance(_STAGE)
    with run.may_refuse():
        return AnnotationSources(Surveyed(source, source.survey()) for source in run.request.find_annotations())


def _list(sources: AnnotationSources, run: Run) -> Iterator[Annotations]:
    with run.may_refuse():
        for source, _ in sources:
            for block in Annotations.of(source.annotations(), run.request.sizes.samples):
                run.count("join", annotations=len(block))
                run.advance(_STAGE)
                yield block


def _files_by_name(samples: Inspected) -> Iterator[tuple[int, Sample]]:
    return ((name_hash(comparable(sample.path)), sample) for sample in samples)


def _annotations_by_name(annotations: Annotations) -> Iterator[tuple[int, Annotation]]:
    return ((name_hash(annotation.image), annotation) for annotation in annotations)


def _match(items: SamplesAndAnnotations, surveyed: AnnotationSources, folders: ImageFolders, run: Run) -> Inspected:
    (samples, annotations), sources, root = items.apart(), [source for source, _ in surveyed], run.request.input
    with run.may_refuse():
        by_path, unmatched = pair(samples, annotations, sources, root.root, folders)
        named = [upgrade.with_known_geometry(sample) for sample in samples if sample.path in by_path]
        named = for_each(root, named, lambda it: _with_checked_mask(annotated(it, by_path[it.path], sources), run))
    run.advance("Matching annotations", len(named))
    others = [sample for sample in samples if sample.path not in by_path]
    others = [it if it.raw and it.raw.tables else as_unlisted(it, run.settings) for it in others]
    files = [*named, *others] if run.settings.layout == "classes" else map(with_folder_split, named + others)
    return Inspected([*files, *(without_image(it, sources[it.source]) for it in unmatched)])


def _with_checked_mask(sample: Sample, run: Run) -> Sample:
    """Opens a mask only if the image's record does not have it already, or its change time has moved."""
    mask = sample.raw and sample.raw.targets.segmentation
    if not mask:
        return sample
    old = sample.targets.segmentation if sample.stored else None
    if old and not (old.path == mask.path and mask.stamp.shows_no_edit_since(old.stamp)):
        old = None
    if old and old.ctime_ns == mask.ctime_ns:
        return _given_mask(sample, old)
    assert sample.header
    file = run.request.locate(mask)
    try:
        masks.check_mask(stream := file.open(mask.stamp, headers.HEAD_BYTES), sample.header, run.settings)
        if mask.ctime_ns:
            stream.seek(0)
            mask = mask._replace(sha256=hashlib.file_digest(stream, "sha256").hexdigest())  # type: ignore[call-overload]
    except masks.BadMask as bad:
        return sample.leave_out(REJECTED, "bad_mask", bad.about(file.url))
    except Missing:
        return sample.defer()
    if old and (old.sha256 == mask.sha256 or upgrade.lacks_digest(old)):
        sample = sample.with_mask(mask).rechecked()
    return _given_mask(sample, mask)


def _given_mask(sample: Sample, mask: MaskFile) -> Sample:
    assert sample.raw
    return sample._replace(raw=sample.raw.with_targets(segmentation=mask))
