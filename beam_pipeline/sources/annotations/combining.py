"""From an image's annotations to what they give it together."""

import itertools
import os
import re
from collections.abc import Callable, Sequence
from typing import Any

from beam_pipeline.errors import BuildError
from beam_pipeline.filesystems.folder import Missing
from beam_pipeline.format.reasons import NO_FILE, REJECTED, UNMATCHED
from beam_pipeline.format.samples import Annotated, Given, LeftOut, MaskFile, Sample, Source
from beam_pipeline.settings import SPLIT_SPELLINGS
from beam_pipeline.sources.annotations.mask_folder import MaskFolder
from beam_pipeline.sources.annotations.objects import BadAnnotation, checked_boxes
from beam_pipeline.sources.annotations.source import Annotation, AnnotationSource
from beam_pipeline.text import quoted, valid_utf8

_SPLIT_FOLDER = re.compile(rf"(?:images?[-_ ])?({'|'.join(SPLIT_SPELLINGS)})[-_ ]?(?:images?|\d{{4}})?")
_Said = list[tuple[Annotation, Any]]


def annotated(sample: Sample, annotations: Sequence[Annotation], sources: Sequence[AnnotationSource]) -> Sample:
    """Reads the image's own annotation files, and rejects it if one is doubtful. Its mask is not opened."""
    given, bits = sample.given or Given(), sum({1 << annotation.source for annotation in annotations})
    if sample.reason == "excluded":
        return sample._replace(given=given._replace(annotated=Annotated(bits)))

    def agreed(what: str, said: _Said) -> Any:
        return _agreed(what, said, sample.path, lambda it: f"{sources[it.source].name}:{it.where}")

    split = given.split or agreed("split", [(it, it.split) for it in annotations])
    boxes: _Said = []
    masks: list[tuple[Annotation, MaskFile]] = []
    for annotation in annotations:
        source = sources[annotation.source]
        if not sample.is_image:
            break
        assert sample.header
        try:
            if isinstance(source, MaskFolder):
                masks.append((annotation, source.mask_file(annotation)))
            elif drawing := source.drawing(annotation, sample.header):
                boxes.append((annotation, checked_boxes(drawing, sample.header)))
        except BadAnnotation as bad:
            sample = sample.leave_out(REJECTED, "bad_annotation", f"{quoted(source.file_of(annotation).url)} {bad}")
        except Missing:
            sample = sample.defer()
    if not sample.is_image:
        return sample._replace(given=given._replace(split=split, annotated=Annotated(bits)))
    captions = agreed("captions", [(it, it.captions or None) for it in annotations]) or ()
    image_ids = [it.image_id for it in sorted(annotations, key=lambda it: it.drawing is None) if it.image_id]
    found = Annotated(bits, next(iter(image_ids), None), captions, agreed("boxes", boxes), agreed("mask", masks))
    return sample._replace(
        given=given._replace(text=given.text or "".join(captions[:1]) or None, split=split, annotated=found)
    )


def with_folder_split(sample: Sample) -> Sample:
    """As in images/val/1.jpg, val2017/1.jpg or masks/val/1.png. Any other split of the image counts more."""
    given, folders = sample.given or Given(), sample.path.split("/")[:-1]
    if given.annotated and given.annotated.segmentation:
        folders += os.fsdecode(given.annotated.segmentation.path).split("/")[-2:-1]
    found = (_SPLIT_FOLDER.fullmatch(folder.lower()) for folder in folders)
    if not sample.header or len(splits := {SPLIT_SPELLINGS[match[1]] for match in found if match}) != 1:
        return sample
    return sample._replace(given=given._replace(table_split=given.table_split or splits.pop()))


def without_image(annotation: Annotation, source: AnnotationSource) -> Sample:
    """Its row in the files table."""
    left_out = LeftOut(UNMATCHED, NO_FILE, valid_utf8(annotation.image))
    return Sample(Source(f"{source.name}:{annotation.where}"), left_out=left_out)


def _agreed(what: str, said: _Said, path: str, place: Callable[[Annotation], str]) -> Any:
    said = [(annotation, value) for annotation, value in said if value is not None]
    for (first, value), (second, other) in itertools.pairwise(said):
        if other != value:
            raise BuildError(
                f"Two annotations name {quoted(path)}, and disagree on its {what}: {quoted(place(first))} and "
                f"{quoted(place(second))}. Keep one for each image, or leave the image out with --exclude."
            )
    return said[0][1] if said else None
