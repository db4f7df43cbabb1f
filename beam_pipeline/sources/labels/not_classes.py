"""Recognizing datasets whose folders are not their classes: Pascal VOC, YOLO, COCO, images beside a table of labels."""

import functools
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from beam_pipeline.errors import BuildError
from beam_pipeline.format.samples import Sample, suffix
from beam_pipeline.options.split_names import SPLIT_SPELLINGS
from beam_pipeline.sources.labels.split_folders import SplitFolders, exact_split, split_name
from beam_pipeline.sources.names import words_in
from beam_pipeline.tally import Smallest, Tally
from beam_pipeline.text import counted, quoted, some

# Words in a folder's name that say that it holds images, or annotations, but not what the images show.
_IMAGE_WORDS = {
    *"image images img imgs jpeg jpegs jpegimages jpg jpgs png pngs photo photos picture pictures pics".split(),
    *"frames rgb data dataset files input inputs voc trainval".split(),
    *SPLIT_SPELLINGS,
}
_ANNOTATION_WORDS = {
    *"annotation annotations ann anns label labels bboxes xml xmls captions".split(),
    *"mask masks segmentation segmentations seg trimaps gt groundtruth".split(),
}
_TABLES = {".csv", ".tsv", ".jsonl", ".parquet", ".xlsx", ".xls"}
_ANNOTATIONS = _TABLES | {".json", ".yaml", ".yml", ".txt", ".xml", ".mat", ".names"}
_LABEL_FILE = re.compile(r"label|annot|class|train|meta|truth|target|attr|caption|instances|^data\.ya?ml$|\.names$")

# The kinds of file that are counted.
IMAGE, IN_IMAGE_FOLDER, IN_MASK_FOLDER = "image", "in image folder", "in mask folder"
ANNOTATION, LABEL_FILE, TABLE = "annotation", "label file", "table"
_Key = tuple[str, str, str]  # the split folder, the would-be class folder ("" for none), and a kind


@dataclass
class LayoutClues(Tally):
    """Images, masks and annotation files, counted by the folder that would be their class."""

    files: Counter[_Key] = field(default_factory=Counter)
    examples: Smallest[str] = field(default_factory=lambda: Smallest(1))

    def add(self, samples: Iterable[Sample]) -> None:
        for sample in samples:
            if sample.is_image or sample.reason == "sidecar":
                folder, _, name = sample.path.rpartition("/")
                split, top, below = _parts(folder)
                for kind in _image_kinds(below) if sample.is_image else _other_kinds([top, *below], name):
                    self.files[split, top, kind] += 1
                    self.examples.add((split, top, kind), sample.path)

    def check(self, source: str, folders: SplitFolders) -> None:
        classes: dict[str, set[str]] = defaultdict(set)
        for split, top, kind in self.files:
            is_a_double = f"{split}/{top}" in folders.paths
            if kind == IMAGE and top and not is_a_double and (split or not folders.paths or top in folders.paths):
                classes[split].add(top)
        if not folders.paths and any(map(exact_split, classes)):
            return  # --layout classes has said what the folders are
        for name in [] if folders.paths else classes.keys() - {""}:  # a class such as train_station
            classes[""].add(name)
            del classes[name]
        found = itertools.chain(
            self._masks_within(classes), self._labels_beside(classes), _split_unlike_others(classes)
        )
        if evidence := next(found, None):
            raise BuildError(
                f"The folders in {quoted(source)} do not look like classes: {evidence}.\n"
                "Take boxes from COCO, Pascal VOC or YOLO with --annotations PATH, and masks with --masks FOLDER. "
                "Take the labels from a table with --table FILE --column label=NAME, or from the file names with "
                "--label-pattern; --exclude leaves a folder out. Or give as INPUT a folder that holds one folder of "
                "images for each class, or add --label none to take no class from the folders, or --label top if they "
                "are the classes after all."
            )

    def _masks_within(self, classes: dict[str, set[str]]) -> Iterator[str]:
        for split, top in sorted((split, top) for split, tops in classes.items() for top in tops):
            if self.files[split, top, IN_IMAGE_FOLDER] and self.files[split, top, IN_MASK_FOLDER]:
                yield f"masks such as {self._example((split, top, IN_MASK_FOLDER))} would become training images"

    def _labels_beside(self, classes: dict[str, set[str]]) -> Iterator[str]:
        tops = set().union(*classes.values())
        holders = sorted(top for top in tops if not holds_annotations(top))
        # cat_images and dog_images are classes. train_images and test_images, with no other word, are not.
        subjects = {words_in(top) - _IMAGE_WORDS for top in holders}
        generic = len(subjects) == 1 and all(map(_holds_images, holders))
        if not generic and len(tops) != 1:
            return
        images = f"the images are in {some(holders or sorted(tops))}"
        for split, top, kind in sorted(self.files):
            key, is_beside = (split, top, kind), generic or top not in tops
            if kind == IMAGE and generic and top in tops and top not in holders and min(subjects) <= words_in(top):
                yield f"{images}, and masks such as {self._example(key)} would become training images"
            if kind == ANNOTATION and (is_beside or self.files[split, top, IN_IMAGE_FOLDER]):
                yield f"{images}, with {counted(self.files[key], 'annotation file')} such as {self._example(key)}"
            if (kind == LABEL_FILE and is_beside) or (kind == TABLE and generic and not min(subjects)):
                yield f"{images}, and {self._example(key)} seems to hold their labels"

    def _example(self, key: _Key) -> str:
        return quoted(self.examples[key][0])


def _split_unlike_others(classes: dict[str, set[str]]) -> Iterator[str]:
    """As in Tiny ImageNet, which has class folders in train, and val/images."""
    for split, tops in sorted(classes.items()):
        if all(_holds_images(top) and words_in(top) <= _IMAGE_WORDS for top in tops):
            for other, real in sorted(classes.items()):
                if not real & tops and not all(map(_holds_images, real)):
                    folders = [f"{split}/{top}" for top in sorted(tops)]
                    yield f"{some(folders)} would become a class, though {quoted(other)} has {some(sorted(real))}"


@functools.lru_cache(maxsize=4096)
def _parts(folder: str) -> tuple[str, str, tuple[str, ...]]:
    """The split folder, the would-be class folder, and the folders below that."""
    parts = folder.split("/")
    split = parts.pop(0) if exact_split(parts[0]) or (parts[1:] and split_name(parts[0])) else ""
    if split and parts[1:] and split_name(parts[0]) == split_name(split):  # doubled by an unzip
        parts.pop(0)
    return split, parts[0] if parts else "", tuple(parts[1:])


def _image_kinds(below: tuple[str, ...]) -> Iterator[str]:
    yield IMAGE
    if any(map(holds_annotations, below)):
        yield IN_MASK_FOLDER
    elif any(map(_holds_images, below)):
        yield IN_IMAGE_FOLDER


def _other_kinds(folders: list[str], name: str) -> Iterator[str]:
    if (ending := suffix(name)) not in _ANNOTATIONS:
        return
    if any(map(holds_annotations, folders)):
        yield ANNOTATION
    elif _LABEL_FILE.search(name.lower()):
        yield LABEL_FILE
    elif ending in _TABLES:
        yield TABLE


def may_hold_labels(path: str) -> bool:
    *folders, name = path.split("/")
    return any(_other_kinds(folders, name)) and "submission" not in name.lower()


def _holds_images(folder: str) -> bool:
    return not _IMAGE_WORDS.isdisjoint(words_in(folder))


def holds_annotations(folder: str) -> bool:
    words = words_in(folder)
    return bool(words & _ANNOTATION_WORDS) or {"ground", "truth"} <= words


def holds_only_annotations(folder: str) -> bool:
    """As trimaps and train_masks do, but not face_masks."""
    return holds_annotations(folder) and words_in(folder) <= {*_ANNOTATION_WORDS, *SPLIT_SPELLINGS, "ground", "truth"}


def in_folder_of_masks(path: str) -> bool:
    """`mask` may be a class, and seg_train a split."""
    folders = path.split("/")[:-1]
    return any(holds_only_annotations(it) and words_in(it).isdisjoint({"mask", "seg", "label"}) for it in folders)
