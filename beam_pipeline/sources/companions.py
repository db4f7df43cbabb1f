"""Files that go with an image by their names, and are no images of their own: its backups, its masks, its caption."""

import re
import string

from beam_pipeline.format.reasons import IGNORED
from beam_pipeline.format.samples import IMAGE_SUFFIXES, LeftOut, Sample, suffix
from beam_pipeline.sources.captions import is_caption
from beam_pipeline.sources.selection import Selection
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
_PERHAPS_MASK = (
    r"labels?|label[-_]?(?:ids|map)|instance[-_]?ids|anno?|annot|annotation|matte"  # photos are so named too
)
_IMAGE = r"img|image|sat|rgb|input|leftimg8bit"


def _at_the_end(words: str) -> str:
    return rf"(?:[-_. ]+|(?<=[0-9]))(?:{words})(?:[-_ ]?[0-9]{{1,2}})?$"


_ENDS_AS_MASK = re.compile(_at_the_end(_MASK), re.IGNORECASE)
_ENDS_PERHAPS_AS_MASK = re.compile(_at_the_end(f"{_MASK}|{_PERHAPS_MASK}"), re.IGNORECASE)
_STARTS_AS_MASK = re.compile(r"(?:mask|seg|gt)[-_ ]", re.IGNORECASE)
_ROLE = re.compile(
    rf"^(?:mask|seg|gt|img|image)[-_ ]|{_at_the_end(f'{_MASK}|{_PERHAPS_MASK}')}|[-_ ](?:{_IMAGE})$", re.IGNORECASE
)


def family(path: str) -> str:
    """The same for cat/1.jpg, cat/1.jpg~, cat/1_mask.png and cat/1.txt."""
    folder, _, name = path.rpartition("/")
    found = _ANY_SUFFIX.search(name)
    base = name[: found.start()] if found else name.rpartition(".")[0] or name.rstrip("~")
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
    return not image.header.lossy and (ends_as_a_mask(image) or bool(_STARTS_AS_MASK.match(_base(image.path))))


def pattern_like(mask: str) -> str:
    """One for --exclude that takes the masks which are named as this one is, or else its folder."""
    if found := _ENDS_PERHAPS_AS_MASK.search(_base(mask)):
        return f"*{found[0].rstrip(string.digits + '-_ ')}*"
    found = _STARTS_AS_MASK.match(_base(mask))
    return f"{found[0]}*" if found else f"{mask.split('/')[-2]}/"


def as_mask(sample: Sample) -> Sample:
    return _left_out(sample, "mask", NAMED_AS_A_MASK)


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
            return as_mask(sample)
        return sample

    return list(map(settled, samples))


def _base(path: str) -> str:
    name = path.rpartition("/")[2]
    return name.rpartition(".")[0] or name


def _left_out(sample: Sample, reason: str, detail: str) -> Sample:
    """Without its header, so that no row or annotation takes it for its image."""
    return sample.leave_out(IGNORED, reason, detail)._replace(header=None)
