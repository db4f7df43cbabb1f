"""Recognizing masks that would be trained on as images, wherever the labels come from."""

import functools
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from beam_pipeline.format.samples import Sample
from beam_pipeline.options.split_names import SPLIT_SPELLINGS
from beam_pipeline.sources.inputs.companions import NAMED_AS_A_MASK, ends_as_a_mask
from beam_pipeline.sources.inputs.selection import Selection
from beam_pipeline.sources.labels.not_classes import holds_annotations, holds_only_annotations
from beam_pipeline.sources.labels.split_folders import Outline, outline
from beam_pipeline.sources.names import words_in
from beam_pipeline.tally import Smallest, Tally

_IMAGES, _NAMED, _PAIRED, _IN_MASK_FOLDER, _IN_IMAGE_FOLDER = "images", "named", "paired", "in masks", "in images"
_IMAGE_FOLDERS = frozenset("image images img imgs jpeg jpegimages input inputs".split())
_MOST_HAVE_ONE = 0.1  # with this many masks for each image, it is a segmentation dataset
_USUAL_SHARES = 0.3, 0.85  # of masks in a class, or in all. If all are so named, they show people in masks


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
            self.by_class[top := outline(folder), _IMAGES] += 1
            is_named = ends_as_a_mask(sample) or (holds == _IN_MASK_FOLDER and folder != "/".join(top))
            if (is_named or holds == _IN_MASK_FOLDER) and not selection.takes_back(sample.path):
                if holds == _IN_MASK_FOLDER:
                    self._note(_IN_MASK_FOLDER, sample)
                if is_named and not any("mask" in words_in(part) for part in top):  # else they show people in masks
                    self.by_class[top, _NAMED] += 1
                    self.examples.add(top, sample.path)
                    self._note(_NAMED, sample)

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
        if self.left_out() or not self.totals[_NAMED]:
            return None
        shares = [(self.totals[_NAMED] / self.totals[_IMAGES], self.examples[_NAMED][0])]
        for top in sorted(top for top, kind in self.by_class if kind == _NAMED):
            shares.append((self.by_class[top, _NAMED] / self.by_class[top, _IMAGES], self.examples[top][0]))
        return next((path for share, path in shares if _USUAL_SHARES[0] <= share <= _USUAL_SHARES[1]), None)


@functools.lru_cache(maxsize=4096)
def _what_it_holds(folder: str) -> str | None:
    """By the innermost folder that says. But images/mask is a class, as images/no_mask is."""
    for part in reversed(folder.split("/")):
        if holds_annotations(part):
            is_a_class = "mask" in words_in(part) and _what_it_holds(folder.rpartition("/")[0]) == _IN_IMAGE_FOLDER
            return _IN_MASK_FOLDER if holds_only_annotations(part) and not is_a_class else None
        if (words := words_in(part)) & _IMAGE_FOLDERS and words <= _IMAGE_FOLDERS.union(SPLIT_SPELLINGS):
            return _IN_IMAGE_FOLDER
    return None
