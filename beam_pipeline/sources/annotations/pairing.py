"""Finding each annotation's image. Only listed files can be found, so no annotation reaches outside the input."""

import itertools
import operator
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from beam_pipeline.format.samples import Sample, suffix
from beam_pipeline.options.settings import Settings
from beam_pipeline.options.split_names import SPLIT_SPELLINGS
from beam_pipeline.sources.annotations.mask_names import Affix, ids_of, note_image
from beam_pipeline.sources.annotations.source import Annotation, AnnotationSource, AnnotationSources
from beam_pipeline.sources.inputs.companions import looks_like_a_mask
from beam_pipeline.sources.inputs.file_names import is_outside
from beam_pipeline.sources.labels.not_classes import holds_annotations, holds_only_annotations
from beam_pipeline.sources.names import bare_stem, comparable, splits_in, stem
from beam_pipeline.tally import Smallest, Tally
from beam_pipeline.text import quoted, some

_Closeness = tuple[int, ...]
_Parts = tuple[str, ...]
_ELSEWHERE = re.compile(r"/|\.\./|[A-Za-z]+:/")  # how a path begins that leaves its dataset


@dataclass
class ImageFolders(Tally):
    """What pairing must know of the whole input, so that an annotation whose image is gone takes no namesake."""

    splits: set[str] = field(default_factory=set)  # that folders of images are named after
    around_sources: set[_Parts] = field(default_factory=set)  # the folders that hold both a source and images
    affixes: Smallest[Affix] = field(default_factory=lambda: Smallest(8))  # see mask_names.py

    def add(self, samples: Iterable[Sample], surveyed: AnnotationSources, settings: Settings) -> None:
        images = [
            it for it in samples if it.may_be_named and not (settings.masks and it.header and looks_like_a_mask(it))
        ]
        if ids := ids_of(mask for _, survey in surveyed for mask in survey.sampled_masks):
            for image in images:
                if image.reason != "excluded":
                    note_image(self.affixes, bare_stem(comparable(image.path).rpartition("/")[2]), ids)
        names = surveyed.names
        around = {folder for name in names for folder in _folders_around(name)}
        for folder in {_parts(comparable(it.path))[:-1] for it in images}:
            self.splits |= _splits_of(folder)
            if not any(map(holds_only_annotations, folder)):
                self.around_sources.update(it for it in around if folder[: len(it)] == it)


class Pairs(NamedTuple):
    by_path: dict[str, list[Annotation]]  # each image's annotations, in the order of their sources
    unmatched: list[Annotation]


def pair(
    samples: Iterable[Sample],
    annotations: Iterable[Annotation],
    sources: Sequence[AnnotationSource],
    root: str,
    folders: ImageFolders,
) -> Pairs:
    """`samples` must hold every file with the name hash of one of the annotations. `root` is the input's.

    Of the images that it fits, an annotation takes the closest; and an image keeps the closest of each source's.
    Folders of files with its stem count as one source for that, since each may be of another video or the like.
    """
    images, unmatched = _Images(samples, root, folders), []
    suitors: dict[tuple[str, int | str], list[tuple[_Closeness, Annotation]]] = defaultdict(list)
    for annotation in sorted(annotations, key=lambda it: (it.source, it.where)):
        source = sources[annotation.source]
        found = list(images.named_by(annotation, source))
        if not found:
            unmatched.append(annotation)
            continue
        best = max(closeness for closeness, _ in found)
        closest = {sample.path: sample for closeness, sample in found if closeness == best}
        if len(chosen := [path for path in closest if closest[path].reason != "excluded"] or [min(closest)]) > 1:
            raise source.refusal(
                f"has {quoted(annotation.image)}, which fits more than one image: {some(sorted(chosen))}. "
                "Leave the others out with --exclude, or give the folder that holds the right one as INPUT."
            )
        suitors[chosen[0], source.format if source.pairs_by == "stem" else source.number].append((best, annotation))
    by_path: dict[str, list[Annotation]] = defaultdict(list)
    for (path, _), found_by in suitors.items():
        best = max(closeness for closeness, _ in found_by)
        by_path[path] += (annotation for closeness, annotation in found_by if closeness == best)
        unmatched += (annotation for closeness, annotation in found_by if closeness != best)
    return Pairs(by_path, unmatched)


class _Image(NamedTuple):
    sample: Sample
    url: _Parts


class _Images:
    """Indexed so that a thousand videos, each with its 0001.jpg, take no longer than other images."""

    def __init__(self, samples: Iterable[Sample], root: str, folders: ImageFolders) -> None:
        self._root, self._folders = _parts(comparable(root)), folders
        self._by_path: dict[_Parts, list[_Image]] = defaultdict(list)
        self._by_ending: dict[_Parts, list[_Image]] = defaultdict(list)
        self._by_stem: dict[tuple[str, str], list[_Image]] = defaultdict(list)  # and by each folder, or by none
        for sample in samples:
            if sample.may_be_named:
                parts = _parts(comparable(sample.path))
                image = _Image(sample, self._root + parts)
                self._by_path[parts].append(image)
                for start in range(len(parts)):
                    self._by_ending[parts[start:]].append(image)
                for name in {parts[-1], stem(parts[-1])}:
                    for folder in {"", *parts[:-1]}:
                        self._by_stem[name, folder].append(image)

    def named_by(self, annotation: Annotation, source: AnnotationSource) -> Iterator[tuple[_Closeness, Sample]]:
        if source.pairs_by == "path":
            return self._at_path(annotation, source)
        return self._with_stem(annotation, source) if source.pairs_by == "stem" else self._at_url(annotation)

    def _at_path(self, annotation: Annotation, source: AnnotationSource) -> Iterator[tuple[_Closeness, Sample]]:
        """Those whose path ends with the annotation's, or is the end of it."""
        name, home = _parts(annotation.image), comparable(source.location.parent.url)
        beside, home_parts = _parts(posixpath.normpath(posixpath.join(home, annotation.image))), _parts(home)
        for sample, url in self._named(name, is_elsewhere=bool(_ELSEWHERE.match(annotation.image))):
            in_common, splits = _shared(url[::-1], name[::-1]), _splits_of(url[len(self._root) : -1])
            # Its own split's image is gone, and this is a namesake.
            if in_common == 1 and splits and annotation.split in self._folders.splits - splits:
                continue
            nearness = _shared(url, home_parts), annotation.split in splits
            yield (in_common, url == beside, self._is_no_mask(url), *nearness), sample

    def _named(self, name: _Parts, is_elsewhere: bool) -> list[_Image]:
        found = list(self._by_ending.get(name, ()))
        for start in range(1, len(name)):
            found += self._by_path.get(name[start:], ())
        if found or not name or not (is_elsewhere or len(name) == 1):
            return found
        return self._by_stem.get((name[-1], ""), [])  # without its extension, or in the folders of another machine

    def _at_url(self, annotation: Annotation) -> Iterator[tuple[_Closeness, Sample]]:
        if (url := _parts(annotation.image))[: len(self._root)] == self._root:
            yield from (((), image.sample) for image in self._by_path.get(url[len(self._root) :], ()))

    def _with_stem(self, annotation: Annotation, source: AnnotationSource) -> Iterator[tuple[_Closeness, Sample]]:
        """The image must lie in folders named as the file's, such as cat/ or VOC2012/, and not in another split's.

        It must also lie in the nearest folder around the source that has any images.
        """
        scope = self._root + max(self._folders.around_sources.intersection(_folders_around(source.name)), default=())
        *folders, name = _parts(annotation.image) or ("",)
        needed = [
            it for it in folders if not (it in self._root or it.lower() in SPLIT_SPELLINGS or holds_annotations(it))
        ]
        own = _parts(comparable(annotation.file or ""))[:-1]
        in_each = (self._by_stem.get((name, folder), []) for folder in ("", *needed, *scope[len(self._root) :]))
        for sample, url in min(in_each, key=len):
            shared = _shared(url[:-1], own)
            its, ours = _splits_of(url[shared:-1]), _splits_of(own[shared:])
            is_of_another_split = its and ours and its.isdisjoint(ours)
            if url[: len(scope)] == scope and set(needed) <= set(url[:-1]) and not is_of_another_split:
                nearness = shared, len(its & ours), len(set(url[shared:-1]) & set(own[shared:]))
                yield (url[-1] == name, url[:-1] == own, self._is_no_mask(url), *nearness), sample

    def _is_no_mask(self, url: _Parts) -> bool:
        """Masks and previews have their images' stems, and often lie nearer to the annotations than those do."""
        return not any(map(holds_only_annotations, url[len(self._root) : -1]))


def _parts(path: str) -> _Parts:
    """An image's extension is in lower case, since tools on Windows do not keep to that."""
    base = stem(path)
    return tuple(part for part in (base + suffix(path) * (base != path)).split("/") if part not in ("", ".", ".."))


def _folders_around(source: str) -> list[_Parts]:
    """The source itself, and each folder above it in the input."""
    parts = () if is_outside(source) else _parts(comparable(source))
    return [parts[:end] for end in range(1, len(parts) + 1)]


def _shared(first: _Parts, second: _Parts) -> int:
    """The number of parts that both begin with."""
    return sum(itertools.takewhile(bool, map(operator.eq, first, second)))


def _splits_of(folders: _Parts) -> set[str]:
    return {split for folder in folders for split in splits_in(folder)}
