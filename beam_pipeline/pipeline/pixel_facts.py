"""Decoding before planning: the new images and masks whose pixels a decision about the whole dataset rests on."""

import functools
import hashlib
from collections.abc import Callable

from beam_pipeline.filesystems.folder import Missing
from beam_pipeline.format import upgrade
from beam_pipeline.format.decisions import FULL_WHITE
from beam_pipeline.format.reasons import REJECTED
from beam_pipeline.format.samples import MaskFacts, Sample
from beam_pipeline.imaging.decoding.facts import pixel_facts
from beam_pipeline.imaging.decoding.inspection import for_each
from beam_pipeline.imaging.masks import facts, files
from beam_pipeline.imaging.masks.instances import objects_in
from beam_pipeline.imaging.masks.problems import BadMask
from beam_pipeline.pipeline import threads
from beam_pipeline.pipeline.run import Run
from beam_pipeline.targets.segmentation import MaskFile


def with_pixel_facts(samples: list[Sample], run: Run) -> list[Sample]:
    needs_range = not run.settings.value_range and run.decided_before.white != FULL_WHITE

    def lacks_facts(sample: Sample) -> bool:
        if not (header := sample.header) or not header.repairs or not sample.is_new_image or sample.stored:
            return False
        is_deep = needs_range and "bit_depth" in header.repairs and header.format in ("png", "tiff", "netpbm")
        has_band = not run.settings.alpha and "transparency" in header.repairs and header.format == "tiff"
        return (is_deep or has_band) and sample.facts.used_bits is None

    return _changed(samples, lacks_facts, functools.partial(_with_facts, run=run), run)


def with_read_masks(samples: list[Sample], run: Run) -> list[Sample]:
    """Gives each image the facts of its mask or, with --segment instances, the objects in that."""
    return _changed(samples, lambda it: _given(it) is not None, functools.partial(_with_read_mask, run=run), run)


def _changed(
    samples: list[Sample], is_chosen: Callable[[Sample], bool], change: Callable[[Sample], Sample], run: Run
) -> list[Sample]:
    if not (chosen := list(filter(is_chosen, samples))):
        return samples

    def change_all(chunk: list[Sample]) -> list[Sample]:
        if run.request.input.parallel_requests > 1:  # mostly waiting
            return for_each(run.request.input, chunk, change)
        return list(map(change, chunk))

    done = [sample for chunk in threads.in_order(change_all, chosen, run.request) for sample in chunk]
    changed = {sample.path: sample for sample in done}
    return [changed.get(sample.path, sample) for sample in samples]


def _with_facts(sample: Sample, run: Run) -> Sample:
    assert sample.header
    try:
        data = run.request.files.read(sample.path, expect=sample.source.stamp)
    except Missing as cause:
        return sample.unread(cause)
    return sample._replace(facts=pixel_facts(data, sample.header))


def _given(sample: Sample) -> MaskFile | None:
    return sample.raw.targets.segmentation if sample.raw and sample.is_image else None


def _with_read_mask(sample: Sample, run: Run) -> Sample:
    """Opens a mask of classes only if its stamp is new, and decodes it only if the image's record has another."""
    mask, old = _given(sample), sample.targets.segmentation if sample.stored else None
    assert mask and sample.header and sample.raw
    if old and not (run.settings.has_class_masks and old.path == mask.path):
        old = None
    is_unedited = old and mask.stamp.shows_no_edit_since(old.stamp)
    if old and is_unedited and old.ctime_ns == mask.ctime_ns:
        return _given_mask(sample, old)
    file = run.request.locate(mask)
    try:
        data = file.read(mask.stamp)
        mask = mask._replace(sha256=hashlib.sha256(data).hexdigest())
        if old and is_unedited and (old.sha256 == mask.sha256 or upgrade.lacks_digest(old)):
            return _given_mask(sample.with_mask(mask).rechecked(), mask)
        if old and old.sha256 == mask.sha256:
            return _given_mask(sample.with_mask(mask).with_outdated_row(), mask)
        decoded = files.read_mask(data, sample.header, run.settings)
        if not run.settings.has_class_masks:
            return sample._replace(raw=sample.raw.with_targets(segmentation=None, boxes=objects_in(decoded)))
        if (rule := run.decided_before.masks) and rule.kind == "unchecked":
            facts.check_plain_indices(decoded)
        return _given_mask(sample, mask, facts.mask_facts(decoded))
    except BadMask as bad:
        return sample.leave_out(REJECTED, "bad_mask", bad.about(file.url))
    except Missing as cause:
        return sample.unread(cause)


def _given_mask(sample: Sample, mask: MaskFile, found: MaskFacts | None = None) -> Sample:
    assert sample.raw
    return sample._replace(raw=sample.raw.with_targets(segmentation=mask)._replace(mask=found))
