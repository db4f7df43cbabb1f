"""All that datasets of other releases need. The rest of the package asks here, and knows no older format.

A manifest key or a table column that an older dataset lacks needs nothing here, since it has a default.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from beam_pipeline.errors import DatasetError
from beam_pipeline.format.decisions import FULL_WHITE, Decisions, MaskRule
from beam_pipeline.format.samples import Geometry, Sample
from beam_pipeline.options.declaration import flag
from beam_pipeline.options.limits import Shape
from beam_pipeline.options.settings import OPTIONS, Settings
from beam_pipeline.targets.segmentation import MaskFile
from beam_pipeline.text import quoted, some, stored_name

if TYPE_CHECKING:
    from beam_pipeline.format.manifest import Manifest, Overview

# How folders and files are read. Formats 1 and 2 have rules 1, which know splits only by their exact names, let a
# table name an image in another split's folder, and take any file that decodes.
LAYOUT_RULES = 2


def has_old_rules(previous: Overview | None) -> bool:
    """An update reads the input as the first build did."""
    return previous is not None and previous.layout_rules < LAYOUT_RULES


def ignores_archives(previous: Overview | None) -> bool:
    """Formats 1 and 2 passed them over, and their images would arrive unasked in a scheduled update."""
    return has_old_rules(previous)


def image_sizes(stored: Mapping[str, Any], settings: Settings) -> list[Shape | None]:
    """An older manifest does not say which buckets have images of one size, but all do if nothing is padded."""
    if sizes := stored.get("image_sizes"):
        return [size and tuple(size) for size in sizes]
    is_filled = not settings.pads or stored.get("waste", 0) == stored["fitted"]["waste"] == 0
    return [tuple(bucket) if is_filled else None for bucket in stored["buckets"]]


def decisions(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Keys of a manifest. Formats 1 and 2 decided nothing, and their datasets keep what they did to each file."""
    if "decided" in stored:
        return {"decided": Decisions.from_json(stored["decided"])}
    repairs, values = stored.get("repairs", {}), stored.get("mask_values")
    has_full_range = "bit_depth" in repairs and not stored["settings"].get("value_range")
    masks = MaskRule("unchecked") if values else None
    decided = Decisions(FULL_WHITE if has_full_range else None, "white" if "transparency" in repairs else None, masks)
    return {"decided": decided, "mask_classes": masks.class_names(values or []) if masks else []}


def lacks_graph_repairs(dataset: Overview) -> bool:
    """The TF Transform graph of format 1 takes a file as TensorFlow decodes it, and an update keeps that graph."""
    return not dataset.fitted.get("graph_repairs")


def lacks_geometry(geometry: Geometry) -> bool:
    """Format 1 recorded neither an image's orientation nor its crop."""
    return not (geometry.orientation and geometry.crop)


def with_known_geometry(sample: Sample) -> Sample:
    """Boxes and masks need the crop, so an image that has none on record is decoded again."""
    return sample.without_record() if sample.stored and not sample.geometry.crop else sample


def omits_windows(previous: Overview | None) -> bool:
    """Formats 1 and 2 store one only with annotations. Their datasets keep to that, so a restored shard is the same."""
    return has_old_rules(previous)


def source_window(xp: Any, source_size: Any, size: Any, settings: Settings) -> Any:
    """For a record that has none. `xp` is numpy or TensorFlow.

    Takes heights and widths, and gives x0, y0, x1 and y1, all float32 on the last axis. A crop was central, and this
    finds it to within a pixel of the image as it was decoded.
    """
    shown = source_size
    if settings.fit == "crop":
        scales = source_size / size
        shown = xp.round(size * xp.minimum(scales[..., :1], scales[..., 1:]))
    first = (source_size - shown) // 2
    return xp.stack([corner[..., axis] for corner in (first, first + shown) for axis in (1, 0)], -1)


def has_old_spelling(path: str, stored: str) -> bool:
    """Format 1 escaped no backslash in a path."""
    return stored != stored_name(path)


def old_spellings(names: list[str], spelled_today: Callable[[str], str]) -> dict[str, str]:
    """Format 2 may have classes and tags as a table spelled them, such as 1.0. They must keep their ids."""
    spelled, known = {spelled_today(name.replace("\xa0", " ")): name for name in names}, set(names)
    return {today: name for today, name in spelled.items() if today not in known}


def postpones_look_hashes(previous: Overview | None, settings: Settings, has_new_images: bool) -> bool:
    """Formats 1 and 2 have no look-alike hashes. Every image is decoded for them once, when a new one arrives."""
    return bool(previous and previous.look_alikes is None and previous.settings == settings and not has_new_images)


def lacks_digest(mask: MaskFile) -> bool:
    """Format 2 kept no digest of a mask."""
    return not mask.sha256


def unknown_settings(stored: Mapping[str, Any]) -> list[str]:
    """What a later release has stored about how the dataset is built. A reader needs none of it."""
    options = [flag(name) for name in stored["settings"] if name not in OPTIONS]
    return options + ["layout_rules"] * (stored.get("layout_rules", 1) > LAYOUT_RULES)


def check_updatable(dataset: Manifest, root: str) -> None:
    """An update that ignored a setting would treat new images differently from the others."""
    if dataset.unknown_settings:
        raise DatasetError(
            f"{quoted(root)} was built by a later release, with settings that this one does not know: "
            f"{some(dataset.unknown_settings)}. Upgrade beam-pipeline, or add --rebuild to start afresh without them."
        )
