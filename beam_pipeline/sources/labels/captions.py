"""Captions in text files beside the images."""

import unicodedata
from collections import defaultdict

from beam_pipeline.errors import BuildError
from beam_pipeline.filesystems.folder import Folder, Missing, Unreadable
from beam_pipeline.format.reasons import IGNORED
from beam_pipeline.format.samples import LeftOut, RawLabels, Sample, suffix
from beam_pipeline.sources.decoding import BadText, text_in
from beam_pipeline.sources.names import comparable, stem
from beam_pipeline.targets import Targets
from beam_pipeline.text import quoted

MOST_BYTES = 100_000
_PAIRED, _ALONE = "caption", "caption_without_image"


def is_caption(path: str) -> bool:
    return suffix(path) in (".txt", ".caption")


def read_caption(root: Folder, sample: Sample, encoding: str) -> Sample:
    """The file's own row keeps the text, so an update opens only edited captions.

    A fault is only noted here, since the file may turn out to be no image's caption.
    """
    if sample.source.bytes > MOST_BYTES:
        return sample.leave_out(IGNORED, _ALONE, f"It has over {MOST_BYTES:,} bytes, the limit of a caption")
    try:
        data = root.read(sample.path, expect=sample.source.stamp) if sample.source.bytes else b""
        text = text_in(data, encoding)
    except Unreadable as cause:
        return sample.leave_out(IGNORED, _ALONE, f"{cause} Copy the archive again")
    except Missing as cause:
        return sample.unread(cause)
    except BadText as bad:
        return sample.leave_out(IGNORED, _ALONE, f"It {bad.with_advice}")
    targets = Targets(text=unicodedata.normalize("NFC", text.strip()) or None)
    return sample.leave_out(IGNORED, _ALONE)._replace(targets=targets)


def image_stem(sample: Sample) -> str:
    """Of a caption, what comes before its ending: that is the stem of its image, or the whole name."""
    path = comparable(sample.path)
    return path.rpartition(".")[0] if sample.reason in (_PAIRED, _ALONE) else stem(path)


def with_captions(samples: list[Sample]) -> list[Sample]:
    """`samples` has the caption of each image that it has."""
    captions, others = defaultdict(list), []
    for sample in samples:
        if sample.reason in (_PAIRED, _ALONE):
            captions[image_stem(sample)].append(sample)
        else:
            others.append(sample)
    paired = set()
    for position, sample in enumerate(others):
        if sample.may_be_named and (names := captions.keys() & {image_stem(sample), comparable(sample.path)}):
            paired |= names
            if sample.is_image:
                files = [file for name in names for file in captions[name]]
                others[position] = sample._replace(raw=(sample.raw or RawLabels()).with_targets(text=_text(files)))
    for name, files in captions.items():
        reason = _PAIRED if name in paired else _ALONE
        others += (file._replace(left_out=LeftOut(IGNORED, reason, file.detail)) for file in files)
    return others


def _text(files: list[Sample]) -> str | None:
    first, *others = sorted(files, key=lambda file: file.path)
    for file in (first, *others):
        if file.detail:
            raise BuildError(f"The caption {quoted(file.path)} cannot be used. {file.detail}, or --exclude it.")
        if file.targets.text != first.targets.text:
            raise BuildError(
                f"One image has two captions that differ: {quoted(first.path)} and {quoted(file.path)}. "
                "Remove one, or leave one kind out with --exclude, as in --exclude '*.caption'."
            )
    return first.targets.text
