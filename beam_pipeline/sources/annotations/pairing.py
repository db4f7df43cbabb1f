"""Finding each annotation's image. Only listed files can be found, so no annotation reaches outside the input."""

import itertools
import operator
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from beam_pipeline.format.samples import Sample, suffix
from beam_pipeline.settings import SPLIT_SPELLINGS
from beam_pipeline.sources.annotations.source import Annotation, AnnotationSource
from beam_pipeline.sources.names import comparable, splits_in, stem
from beam_pipeline.sources.not_classes import holds_annotations
from beam_pipeline.text import quoted, some

_Closeness = tuple[int, ...]
_Parts = tuple[str, ...]


class Pairs(NamedTuple):
    by_path: dict[str, list[Annotation]]  # each image's annotations, in the order of their sources
    unmatched: list[Annotation]


def pair(
    samples: Iterable[Sample], annotations: Iterable[Annotation], sources: Sequence[AnnotationSource], root: str
) -> Pairs:
    """`samples` must hold every file with the name hash of one of the annotations. `root` is the input's.

    Of the images that it fits, an annotation takes the closest; and an image keeps the closest of each source's.
    """
    images, unmatched = _Images(samples, root), []
    suitors: dict[tuple[str, int], list[tuple[_Closeness, Annotation]]] = defaultdict(list)
    for annotation in sorted(annotations, key=lambda it: (it.source, it.where)):
        source = sources[annotation.source]
        found = list(images.with_stem(annotation) if source.pairs_by_stem else images.at_path(annotation, source))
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
        suitors[chosen[0], annotation.source].append((best, annotation))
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

    def __init__(self, samples: Iterable[Sample], root: str) -> None:
        self._root = _parts(comparable(root))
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

    def at_path(self, annotation: Annotation, source: AnnotationSource) -> Iterator[tuple[_Closeness, Sample]]:
        """Those whose path ends with the annotation's, or is the end of it."""
        if not (name := _parts(annotation.image)):
            return
        found = list(self._by_ending.get(name, ()))
        for start in range(1, len(name)):
            found += self._by_path.get(name[start:], ())
        if not found and len(name) == 1:  # written without its extension
            found = self._by_stem.get((name[0], ""), [])
        home = comparable(source.location.parent.url)
        beside, home_parts = _parts(posixpath.normpath(posixpath.join(home, annotation.image))), _parts(home)
        for sample, url in found:
            is_in_split = annotation.split in _splits_of(url[len(self._root) - 1 : -1])
            yield (_shared(url[::-1], name[::-1]), url == beside, _shared(url, home_parts), is_in_split), sample

    def with_stem(self, annotation: Annotation) -> Iterator[tuple[_Closeness, Sample]]:
        """The image must lie in folders named as the file's, such as cat/ or VOC2012/, and not in another split's."""
        *folders, name = _parts(annotation.image) or ("",)
        needed = [
            it for it in folders if not (it in self._root or it.lower() in SPLIT_SPELLINGS or holds_annotations(it))
        ]
        own = _parts(comparable(annotation.file or ""))[:-1]
        for sample, url in min((self._by_stem.get((name, folder), []) for folder in ("", *needed)), key=len):
            shared = _shared(url[:-1], own)
            its, ours = _splits_of(url[shared:-1]), _splits_of(own[shared:])
            if set(needed) <= set(url[:-1]) and not (its and ours and its.isdisjoint(ours)):
                yield (url[-1] == name, shared, len(its & ours), len(set(url[shared:-1]) & set(own[shared:]))), sample


def _parts(path: str) -> _Parts:
    """An image's extension is in lower case, since tools on Windows do not keep to that."""
    base = stem(path)
    return tuple(part for part in (base + suffix(path) * (base != path)).split("/") if part not in ("", ".", ".."))


def _shared(first: _Parts, second: _Parts) -> int:
    """The number of parts that both begin with."""
    return sum(itertools.takewhile(bool, map(operator.eq, first, second)))


def _splits_of(folders: _Parts) -> set[str]:
    return {split for folder in folders for split in splits_in(folder)}
