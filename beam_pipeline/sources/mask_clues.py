"""Recognizing masks that would be trained on as images, wherever the labels come from."""

import functools
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from beam_pipeline.format.samples import Sample
from beam_pipeline.settings import SPLIT_SPELLINGS
from beam_pipeline.sources.companions import NAMED_AS_A_MASK, ends_as_a_mask
from beam_pipeline.sources.names import words_in
from beam_pipeline.sources.not_classes import holds_annotations, holds_only_annotations
from beam_pipeline.sources.selection import Selection
from beam_pipeline.sources.split_folders import Outline, outline
from beam_pipeline.tally import Smallest, Tally

_IMAGES, _NAMED, _PAIRED, _IN_MASK_FOLDER, _IN_IMAGE_FOLDER = "images", "named", "paired", "in masks", "in images"
_IMAGE_FOLDERS = frozenset("image images img imgs jpeg jpegimages input inputs".split())
_MOST_HAVE_ONE = 0.1  # masks for each image, from which on this is a set for segmentation
_USUAL_SHARES = 0.3, 0.85  # of a class's files that are masks. If all are so named, they show people in masks


@dataclass
class MaskClues(Tally):
    by_class: Counter[tuple[Outline, str]] = field(default_factory=Counter)
    totals: Counter[str] = field(default_factory=Counter)
    examples: Smallest[str] = field(default_factory=lambda: Smallest(1))

    def add(self, samples: Iterable[Sample], selection: Selection) -> None:
        for sample in samples:
            if sample.detail == NAMED_AS_A_MASK:
                self._note(_PAIRED, sample)
            if not (sample.is_image or sample.reason == "unlisted"):
                continue
            folder = sample.path.rpartition("/")[0]
            holds = _what_it_holds(folder)
            self.totals[_IN_IMAGE_FOLDER] += holds == _IN_IMAGE_FOLDER
            if not sample.is_image:
                continue
            self.totals[_IMAGES] += 1
            self.by_class[outline(folder), _IMAGES] += 1
            if holds == _IN_MASK_FOLDER and not selection.takes_back(sample.path):
                self._note(_IN_MASK_FOLDER, sample)
            if ends_as_a_mask(sample) and not selection.takes_back(sample.path):
                self.by_class[outline(folder), _NAMED] += 1
                self.examples.add(outline(folder), sample.path)

    def _note(self, kind: str, sample: Sample) -> None:
        self.totals[kind] += 1
        self.examples.add(kind, sample.path)

    def left_out(self) -> str | None:
        """One of the masks beside their images, if there are many. Then those without an image are masks too."""
        is_many = self.totals[_PAIRED] > _MOST_HAVE_ONE * self.totals[_IMAGES]
        return self.examples[_PAIRED][0] if is_many else None

    def among_the_images(self) -> str | None:
        """A file that seems to be a mask, but could not be told for one by its image."""
        if self.totals[_IN_MASK_FOLDER] and self.totals[_IN_IMAGE_FOLDER]:
            return self.examples[_IN_MASK_FOLDER][0]
        for folders, kind in () if self.left_out() else sorted(self.by_class):
            share = self.by_class[folders, _NAMED] / self.by_class[folders, _IMAGES]
            is_the_subject = any("mask" in words_in(folder) for folder in folders)
            if kind == _NAMED and _USUAL_SHARES[0] <= share <= _USUAL_SHARES[1] and not is_the_subject:
                return self.examples[folders][0]
        return None


@functools.lru_cache(maxsize=4096)
def _what_it_holds(folder: str) -> str | None:
    """By the innermost folder that says. `mask` beside `no_mask` is a class, so masks count only beside `images`."""
    for part in reversed(folder.split("/")):
        if holds_annotations(part):
            return _IN_MASK_FOLDER if holds_only_annotations(part) else None
        if (words := words_in(part)) & _IMAGE_FOLDERS and words <= _IMAGE_FOLDERS.union(SPLIT_SPELLINGS):
            return _IN_IMAGE_FOLDER
    return None
