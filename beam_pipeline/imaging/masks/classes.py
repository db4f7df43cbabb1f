"""Applying a dataset's rule to the pixels of one mask."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.format.decisions import WHITE, MaskRule, grey, level_of


def classes_of(rule: MaskRule, form: str, keys: Sequence[int], colours: Sequence[int | None]) -> list[int | None]:
    """For each key of a mask, with its colour. None for one that the rule does not know."""
    classes = [listed_class(rule, form, key, colour) for key, colour in zip(keys, colours, strict=True)]
    if rule.snaps and (unlisted := [at for at, it in enumerate(classes) if it is None and colours[at] is not None]):
        for at, number in zip(unlisted, nearest(rule, [colours[at] or 0 for at in unlisted])[0].tolist(), strict=True):
            classes[at] = number
    return classes


def listed_class(rule: MaskRule, form: str, key: int, colour: int | None) -> int | None:
    if rule.keeps_indices:
        return _index(rule, form, key, colour)
    if form == "palette" and not rule.palettes_by_colour:
        return rule.values.get(_shared_index(rule, key, colour))
    if form == "grey" and key in rule.values:
        return rule.values[key]
    if colour is None or colour in rule.colours:
        return None if colour is None else rule.colours[colour]
    level = level_of(colour)
    return None if level is None else rule.values.get(level)


def nearest(rule: MaskRule, colours: Sequence[int]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each colour, the class of the closest listed one, and the most by which a channel differs from that."""
    listed = {grey(value): number for value, number in rule.values.items() if 0 <= value <= 255} | dict(rule.colours)
    own, best = channels(colours), np.zeros(len(colours), np.int64)
    anchors, least = sorted(listed), np.full(len(colours), 1 << 30)
    for position, anchor in enumerate(channels(anchors)):
        distances = ((own - anchor) ** 2).sum(1)
        best[distances < least] = position
        least = np.minimum(least, distances)
    return np.array([listed[it] for it in anchors])[best], np.abs(own - channels(anchors)[best]).max(1)


def channels(colours: Sequence[int]) -> NDArray[np.int64]:
    """[colours, 3]."""
    return np.array(colours, np.int64).reshape(-1, 1) >> [16, 8, 0] & 0xFF


def _shared_index(rule: MaskRule, index: int, colour: int | None) -> int:
    """Where the shared palette has the colour, if it has. A file's own palette may have it elsewhere."""
    if rule.palette.get(index) == colour:
        return index
    return min((at for at, its in rule.palette.items() if its == colour), default=index)


def _index(rule: MaskRule, form: str, key: int, colour: int | None) -> int | None:
    """A file whose palette is not the shared one counts by its colours, as an RGB file does."""
    if colour is None:
        return None
    if rule.palettes_by_colour:  # which are all grey
        return level_of(colour)
    if form == "grey" or (form == "palette" and (rule.palette.get(key) == colour or rule.kind == "unchecked")):
        return key
    if colour in rule.colours:
        return rule.colours[colour]
    if form == "palette":
        return None if key in rule.palette or key in rule.colours.values() else key
    level = level_of(colour)
    return level if not rule.palette or (level in rule.palette and colour != WHITE) else None
