"""Files that go with an image by their names, and are no images of their own: its backups, its masks, its caption."""

import os
import re
import string
from collections.abc import Iterable, Iterator

from beam_pipeline.format.reasons import IGNORED
from beam_pipeline.format.samples import IMAGE_SUFFIXES, LeftOut, Sample, suffix
from beam_pipeline.sources.inputs.selection import Selection
from beam_pipeline.sources.labels.captions import is_caption
from beam_pipeline.sources.labels.not_classes import holds_annotations
from beam_pipeline.text import valid_utf8

LIKE_A_CAPTION = "A text file with the name of an image"  # the detail of such a sidecar
NAMED_AS_A_MASK = "Named as the mask of an image"

_SUFFIX = "|".join(map(re.escape, sorted(IMAGE_SUFFIXES, key=lambda it: (-len(it), it))))
_ANY_SUFFIX = re.compile(_SUFFIX, re.IGNORECASE)
# wget saves other pictures of one name as 1.jpg.1, or with their query.
_BACKUP = re.compile(
    rf"(.*(?:{_SUFFIX}))(?!\.[0-9]+$|[?@]).+|(.+?)(?:~+|\.bak|\.orig|\.old)", re.IGNORECASE | re.DOTALL
)
_MASK = (
    r"masks?|mask[-_]?label|seg|segm|seg[-_]?(?:mask|map)|segmentation|gt|ground[-_ ]?truth|trimap|gt(?:fine|coarse)\w*"
)
# Photos are so named too.
_PERHAPS_MASK = r"labels?|label[-_]?(?:ids|map)|instance[-_]?ids|anno?|annot|annotation|matte"
_IMAGE = r"img|image|sat|rgb|input|leftimg8bit"


def _at_the_end(words: str) -> str:
    return rf"(?:[-_. ]+|(?<=[0-9]))(?:{words})$"


_ENDS_AS_MASK = re.compile(_at_the_end(_MASK), re.IGNORECASE)
_ENDS_PERHAPS_AS_MASK = re.compile(_at_the_end(f"{_MASK}|{_PERHAPS_MASK}"), re.IGNORECASE)
# These say too little by themselves, and count only beside their image: mask_1.png, and 1_mask_2.png.
_ANY_MASK = rf"^(?:mask|seg|gt)[-_ ]|{_at_the_end(f'{_MASK}|{_PERHAPS_MASK}|mask[-_ ]?[0-9]')}"
_MAY_BE_A_MASK = re.compile(_ANY_MASK, re.IGNORECASE)
_ROLE = re.compile(rf"{_ANY_MASK}|^(?:img|image)[-_ ]|[-_ ](?:{_IMAGE})$", re.IGNORECASE)


def family(path: str) -> str:
    """The same for cat/1.jpg, cat/1.jpg~, cat/1_mask.png and cat/1.txt."""
    folder, _, name = path.rpartition("/")
    if found := _ANY_SUFFIX.search(name):
        base = name[: found.start()]
    else:
        base = (original := original_of(name) or name).rpartition(".")[0] or original
    return f"{folder}/{_ROLE.sub('', base)}"


def original_of(path: str) -> str | None:
    """The path of which this one would be a backup."""
    folder, slash, name = path.rpartition("/")
    found = suffix(name) not in IMAGE_SUFFIXES and _BACKUP.fullmatch(name)
    return folder + slash + (found[1] or found[2]) if found else None


def is_named_as_a_mask(path: str) -> bool:
    return bool(_ENDS_AS_MASK.search(_base(path)))


def ends_as_a_mask(image: Sample) -> bool:
    assert image.header
    return bool((_ENDS_AS_MASK if image.header.lossy else _ENDS_PERHAPS_AS_MASK).search(_base(image.path)))


def looks_like_a_mask(image: Sample) -> bool:
    """Never a JPEG, since 1_mask.jpg may as well show a person in a mask."""
    assert image.header
    return not image.header.lossy and bool(_MAY_BE_A_MASK.search(_base(image.path)))


def pattern_like(mask: str) -> str:
    """One for --exclude that takes the masks which are named as this one is, or else its folder."""
    if not (found := _MAY_BE_A_MASK.search(_base(mask))):
        return next((f"{it}/" for it in reversed(mask.split("/")[:-1]) if holds_annotations(it)), mask)
    word = f"*{found[0].rstrip(string.digits + '-_ ')}" if found.start() else found[0]
    return f"{word}*{os.path.splitext(mask)[1]}"  # with the extension, so that it takes no folder such as with_mask


def without_lone_masks(samples: Iterable[Sample], selection: Selection) -> Iterator[Sample]:
    """For an input in which many images have a mask beside them. What the dataset already has as an image stays."""
    for sample in samples:
        is_mask = sample.is_image and not sample.stored and looks_like_a_mask(sample)
        yield (
            _left_out(sample, "mask", NAMED_AS_A_MASK) if is_mask and not selection.takes_back(sample.path) else sample
        )


def with_companions(samples: list[Sample], selection: Selection, takes_all: bool) -> list[Sample]:
    """Leaves out backups and masks, unless `takes_all`, and marks what could be captions.

    `samples` has the whole family of each file that it has.
    """
    masks = {sample.path for sample in samples if sample.is_image and looks_like_a_mask(sample)}
    has_texts = any(sample.reason == "sidecar" and is_caption(sample.path) for sample in samples)
    images = {sample.path for sample in samples if sample.may_be_named or sample.reason == "mask"}
    photos = (sample.path for sample in samples if sample.may_be_named and sample.path not in masks)
    families = {family(path) for path in photos if not original_of(path)} if masks or has_texts else set()

    def settled(sample: Sample) -> Sample:
        path = sample.path
        if has_texts and sample.reason == "sidecar" and is_caption(path):
            return sample._replace(
                left_out=LeftOut(IGNORED, "sidecar", LIKE_A_CAPTION if family(path) in families else None)
            )
        if takes_all or not sample.may_be_named or sample.reason in ("excluded", "unsupported_format"):
            return sample
        if (original := original_of(path)) in images and not selection.takes_back(path):
            return _left_out(sample, "backup", f"Of {valid_utf8(original or '')!r}")
        if path in masks and family(path) in families and not selection.takes_back(path):
            return _left_out(sample, "mask", NAMED_AS_A_MASK)
        return sample

    return list(map(settled, samples))


def _base(path: str) -> str:
    name = path.rpartition("/")[2]
    return name.rpartition(".")[0] or name


def _left_out(sample: Sample, reason: str, detail: str) -> Sample:
    """Without its header, so that no row or annotation takes it for its image."""
    return sample.leave_out(IGNORED, reason, detail)._replace(header=None)
