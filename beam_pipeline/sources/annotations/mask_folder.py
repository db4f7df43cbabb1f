"""The masks in a folder, or those that a glob takes."""

import heapq
import os
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass

from beam_pipeline.format.samples import IMAGE_SUFFIXES, ListingHashes, suffix
from beam_pipeline.sources.annotations import mask_names
from beam_pipeline.sources.annotations.mask_classes import read_classes
from beam_pipeline.sources.annotations.source import Annotation, AnnotationSource, Survey, files_in
from beam_pipeline.sources.inputs.mask_places import divided, takes
from beam_pipeline.sources.names import comparable, stem
from beam_pipeline.sources.tables.files import TableFile
from beam_pipeline.targets.segmentation import MaskFile
from beam_pipeline.text import stable_hash


@dataclass(frozen=True)
class MaskFolder(AnnotationSource):
    """The `location` of a glob is the folder before its first wildcard."""

    is_alone: bool  # whether no --annotations is given
    has_objects: bool  # whether each value is one object, and not a class
    class_files: tuple[TableFile, ...]

    format = "masks"
    title = "folder of masks"
    pairing_rule = "A mask must be named as its image is, or with a common suffix: 1.png or 1_mask.png for 1.jpg"
    pairs_by = "stem"

    def annotations(self) -> Iterator[Annotation]:
        pattern = divided(self.name)[1]
        named_folders = set(pattern.split("/"))  # those of the masks alone, which say nothing of their images' place
        for file in files_in(self.location):
            if suffix(file.path) in IMAGE_SUFFIXES and takes(pattern, file.path):
                *folders, name = stem(comparable(file.path)).split("/")
                image = "/".join([*(it for it in folders if it not in named_folders), name])
                yield Annotation(self.number, file.path, image, None, (self.location / file.path).url, file.stamp)

    def hashes(self) -> ListingHashes:
        return self._with_class_files(self._hash_of(self.annotations()))

    def _with_class_files(self, of_masks: ListingHashes) -> ListingHashes:
        return sum((file.hashes for file in self.class_files), of_masks)

    def survey(self) -> Survey:
        warnings = []
        if self.is_alone and (self.location.parent / "ImageSets").is_folder():
            warnings.append("The splits of ImageSets, beside the masks, are read only with --annotations VOC_FOLDER.")
        masks = list(self.annotations())
        paths = {mask.image for mask in masks}
        return Survey(
            self._with_class_files(self._hash_of(masks)),
            ("boxes",) if self.has_objects else ("segmentation",),
            warnings=tuple(warnings),
            sampled_masks=tuple(heapq.nsmallest(mask_names.SAMPLED, paths, lambda it: stable_hash(ascii(it)))),
            mask_classes=read_classes(self.class_files) if self.class_files else None,
        )

    def mask_file(self, annotation: Annotation) -> MaskFile:
        folder, stamp = divided(self.name)[0], annotation.stamp
        path = os.fsencode(posixpath.join(folder, annotation.where))
        return MaskFile(path, stamp.size, stamp.mtime_ns, stamp.etag, stamp.ctime_ns, locator=stamp.locator)
