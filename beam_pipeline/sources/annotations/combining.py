"""From an image's annotations to what they give it together."""

import itertools
import os
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from beam_pipeline.errors import BuildError
from beam_pipeline.filesystems.folder import Missing
from beam_pipeline.format.reasons import NO_FILE, REJECTED, UNMATCHED
from beam_pipeline.format.samples import Header, LeftOut, RawLabels, Sample, Source
from beam_pipeline.options.settings import Settings
from beam_pipeline.options.split_names import SPLIT_SPELLINGS
from beam_pipeline.sources.annotations.mask_folder import MaskFolder
from beam_pipeline.sources.annotations.objects import BadAnnotation, checked_boxes
from beam_pipeline.sources.annotations.source import Annotation, AnnotationSource
from beam_pipeline.targets import ANNOTATION_KINDS, Targets
from beam_pipeline.targets.boxes import Objects
from beam_pipeline.targets.image_id import ImageId
from beam_pipeline.targets.segmentation import DRAWN, Segmentation
from beam_pipeline.targets.text import Captions
from beam_pipeline.text import quoted, valid_utf8

_SPLIT_FOLDER = re.compile(rf"(?:images?[-_ ])?({'|'.join(SPLIT_SPELLINGS)})[-_ ]?(?:images?|\d{{4}})?")
_Said = list[tuple[Annotation, Any]]


def annotated(
    sample: Sample, annotations: Sequence[Annotation], sources: Sequence[AnnotationSource], settings: Settings
) -> Sample:
    """Reads the image's own annotation files, and rejects it if one is doubtful. Its mask is not opened."""
    bits = sum({1 << annotation.source for annotation in annotations})
    raw = (sample.raw or RawLabels())._replace(annotations=bits)
    if sample.reason == "excluded":
        return sample._replace(raw=raw)

    def agreed(what: str, values: Iterable[Any]) -> Any:
        said = [(annotation, value) for annotation, value in zip(annotations, values, strict=True) if value]
        return _agreed(what, said, sample.path, lambda it: f"{sources[it.source].name}:{it.where}")

    raw = raw._replace(split=raw.split or agreed("split", (it.split for it in annotations)))
    each: list[Targets] = []
    for annotation in annotations:
        source = sources[annotation.source]
        if not sample.is_image:
            break
        assert sample.header
        try:
            each.append(_targets(annotation, source, sample.header, bool(settings.segment)))
        except BadAnnotation as bad:
            sample = sample.leave_out(REJECTED, "bad_annotation", f"{quoted(source.file_of(annotation).url)} {bad}")
        except Missing as cause:
            sample = sample.unread(cause)
    if not sample.is_image:
        return sample._replace(raw=raw)
    # Files may number one image differently, and the one that has its boxes counts.
    ids = (it.targets.image_id for it in sorted(annotations, key=lambda it: it.drawing is None))
    found: dict[str, Any] = {ImageId.name: next(filter(None, ids), None)}
    for kind in ANNOTATION_KINDS:
        values = (getattr(targets, kind.name) for targets in each)
        if kind.name not in found and (value := agreed(kind.noun.removeprefix("a "), values)):
            found[kind.name] = value
    if settings.draws_classes and Objects.name in found:
        found[Segmentation.name] = DRAWN
    text = raw.targets.text or next(iter(found.get(Captions.name, ())), None)
    return sample._replace(raw=raw.with_targets(**found, text=text))


def _targets(annotation: Annotation, source: AnnotationSource, image: Header, keeps_outlines: bool) -> Targets:
    if isinstance(source, MaskFolder):
        return Targets(segmentation=source.mask_file(annotation))
    drawing = source.drawing(annotation, image)
    return annotation.targets._replace(boxes=drawing and checked_boxes(drawing, image, keeps_outlines))


def with_folder_split(sample: Sample) -> Sample:
    """As in images/val/1.jpg, val2017/1.jpg or masks/val/1.png. Any other split of the image counts more."""
    raw, folders = sample.raw or RawLabels(), sample.path.split("/")[:-1]
    if mask := raw.targets.segmentation:
        folders += os.fsdecode(mask.path).split("/")[-2:-1]
    found = (_SPLIT_FOLDER.fullmatch(folder.lower()) for folder in folders)
    if not sample.header or len(splits := {SPLIT_SPELLINGS[match[1]] for match in found if match}) != 1:
        return sample
    return sample._replace(raw=raw._replace(table_split=raw.table_split or splits.pop()))


def without_image(annotation: Annotation, source: AnnotationSource) -> Sample:
    """Its row in the files table."""
    left_out = LeftOut(UNMATCHED, NO_FILE, valid_utf8(annotation.image))
    return Sample(Source(f"{source.name}:{annotation.where}"), left_out=left_out)


def _agreed(what: str, said: _Said, path: str, place: Callable[[Annotation], str]) -> Any:
    for (first, value), (second, other) in itertools.pairwise(said):
        if other != value:
            raise BuildError(
                f"Two annotations name {quoted(path)}, and disagree on its {what}: {quoted(place(first))} and "
                f"{quoted(place(second))}. Keep one for each image, or leave the image out with --exclude."
            )
    return said[0][1] if said else None
