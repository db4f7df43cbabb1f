"""What all formats of annotations have in common."""

import abc
import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple

from beam_pipeline.errors import BuildError
from beam_pipeline.filesystems.folder import Stamp
from beam_pipeline.format.samples import Header, ListingHashes, Source
from beam_pipeline.options.split_names import SPLIT_SPELLINGS
from beam_pipeline.sources.annotations.mask_classes import ClassTable
from beam_pipeline.sources.annotations.objects import Drawing
from beam_pipeline.sources.inputs import listing
from beam_pipeline.sources.inputs.file_names import is_outside
from beam_pipeline.sources.inputs.locations import Address
from beam_pipeline.sources.names import splits_in
from beam_pipeline.targets import Targets
from beam_pipeline.text import quoted


class Annotation(NamedTuple):
    """What one source says of one image. A file of the image's own is read only once that image has been found."""

    source: int  # a position among the dataset's sources
    where: str  # its place in that source, for messages
    image: str  # what names the image, made comparable
    split: str | None = None
    file: str | None = None  # the URL of its XML file, label file or mask
    stamp: Stamp = Stamp()
    # A file of many images has these at once:
    targets: Targets = Targets()  # that need nothing of the image
    drawing: Drawing | None = None


@dataclass(frozen=True)
class Survey:
    """A source as a whole. Nothing in it grows with the images."""

    hashes: ListingHashes
    gives: tuple[str, ...]  # kinds of target
    categories: dict[int, str] = field(default_factory=dict)  # the classes that it declares, by their ids there
    split: str | None = None  # of all its images
    warnings: tuple[str, ...] = ()
    in_shares: bool = False  # its format has pixels, and its boxes count from 0 to 1 all the same
    sampled_masks: tuple[str, ...] = ()  # the paths of a few, without their extensions
    mask_classes: ClassTable | None = None


@dataclass(frozen=True)
class AnnotationSource(abc.ABC):
    """One value of --annotations or --masks."""

    name: str  # as the settings have it
    number: int
    location: Address

    format: ClassVar[str]
    title: ClassVar[str]
    pairing_rule: ClassVar[str]  # for a user whose images it does not find
    pairs_by: ClassVar[Literal["path", "stem", "url"]]  # what an annotation's `image` is
    draws_rectangles: ClassVar[bool] = False  # a box may be its object's true shape

    @abc.abstractmethod
    def annotations(self) -> Iterator[Annotation]: ...

    @abc.abstractmethod
    def survey(self) -> Survey: ...

    def hashes(self) -> ListingHashes:
        """They change when any of the source's files does."""
        return self.survey().hashes

    def drawing(self, annotation: Annotation, image: Header) -> Drawing | None:
        """None if it says nothing of boxes. Raises BadAnnotation, or Missing."""
        return annotation.drawing

    @property
    def named_split(self) -> str | None:
        """Of a file, as in instances_val2017.json, or else Roboflow's valid/_annotations.coco.json."""
        folder, name = posixpath.split(self.name)
        if len(splits := splits_in(name)) == 1:
            return min(splits)
        has_own_folder = not is_outside(self.name) or name.startswith("_annotations.")
        return SPLIT_SPELLINGS.get(posixpath.basename(folder).lower()) if has_own_folder and not splits else None

    def file_of(self, annotation: Annotation) -> Address:
        return self.location._replace(url=annotation.file or self.location.url)

    def refusal(self, predicate: str) -> BuildError:
        return BuildError(f"The {self.title} {quoted(self.location.url)} {predicate}")

    def _hash_of(self, annotations: Iterable[Annotation]) -> ListingHashes:
        return ListingHashes.of(Source(f"{self.name}:{it.where}:{it.split}", *it.stamp) for it in annotations)


class Surveyed(NamedTuple):
    source: AnnotationSource
    survey: Survey


class AnnotationSources(list[Surveyed]):
    """Those of a dataset."""

    names: tuple[str, ...] = ()  # the values of --annotations and --masks, as if archives were unpacked


def files_in(folder: Address) -> Iterator[Source]:
    """At any depth, without hidden files and those that a system leaves."""
    found = listing.walk(folder.folder, listing.start(folder.folder))
    return (sample.source for sample in found if not (sample.left_out or sample.is_folder))
