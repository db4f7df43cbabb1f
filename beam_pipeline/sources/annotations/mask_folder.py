"""A folder of masks, each with its image's stem."""

import os
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass

from beam_pipeline.format.samples import IMAGE_SUFFIXES, suffix
from beam_pipeline.sources.annotations.source import Annotation, AnnotationSource, Survey, files_in
from beam_pipeline.sources.names import comparable, stem
from beam_pipeline.targets.segmentation import MaskFile


@dataclass(frozen=True)
class MaskFolder(AnnotationSource):
    is_alone: bool  # whether no --annotations is given

    format = "masks"
    title = "folder of masks"
    pairing_rule = "A mask must have its image's stem, as 1.png has that of 1.jpg"
    pairs_by = "stem"

    def annotations(self) -> Iterator[Annotation]:
        for file in files_in(self.location):
            if suffix(file.path) in IMAGE_SUFFIXES:
                url = (self.location / file.path).url
                yield Annotation(self.number, file.path, stem(comparable(file.path)), None, url, file.stamp)

    def survey(self) -> Survey:
        warnings = []
        if self.is_alone and (self.location.parent / "ImageSets").is_folder():
            warnings.append("The splits of ImageSets, beside the masks, are read only with --annotations VOC_FOLDER.")
        return Survey(self._hash_of(self.annotations()), ("segmentation",), warnings=tuple(warnings))

    def mask_file(self, annotation: Annotation) -> MaskFile:
        path, stamp = os.fsencode(posixpath.join(self.name, annotation.where)), annotation.stamp
        return MaskFile(path, stamp.size, stamp.mtime_ns, stamp.etag, stamp.ctime_ns)
