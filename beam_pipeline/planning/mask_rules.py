"""Choosing one rule for all of a dataset's masks."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from beam_pipeline.errors import BuildError
from beam_pipeline.format.decisions import BLACK, IGNORE, VOC_VOID, WHITE, MaskRule, grey
from beam_pipeline.imaging.masks.classes import channels, listed_class
from beam_pipeline.planning.mask_checks import (
    NOISE,
    blurred,
    check_known,
    check_not_faint,
    check_same_classes,
    question,
)
from beam_pipeline.planning.mask_counts import DARK, MANY_EDGES, Contents, NewMasks
from beam_pipeline.sources.annotations.mask_classes import ClassTable
from beam_pipeline.text import quoted

_BINARY = MaskRule("binary", {0: 0, 255: 1}, palettes_by_colour=True, snaps=True)


def choose_rule(
    masks: NewMasks, table: ClassTable | None, before: MaskRule | None, stored: Sequence[int]
) -> MaskRule | None:
    """`stored` are the values that the dataset's masks have so far. None while all masks are blank."""
    contents = Contents(masks)
    if table:
        rule = _from_table(contents, table, before)
        if before:
            check_same_classes(rule, before, stored)
    elif before:
        rule = _extended(contents, before)
    elif all(entry.level == entry.key == 0 for entry in contents.entries):
        return None
    else:
        rule = _from_contents(contents)
    if before or table or rule.kind != "binary":  # else all that lies between black and white has been judged
        check_known(contents, rule, is_update=before is not None)
    check_not_faint(contents, rule, is_update=before is not None)
    return rule


def _from_contents(contents: Contents) -> MaskRule:
    own_palettes = contents.has_own_palettes
    if contents.clash and not own_palettes:
        first, second = (f"{entry} in {quoted(contents.masks.example(entry))}" for entry in contents.clash)
        raise question(f"it is unclear whether their colours or their indices count: there is {first}, and {second}")
    has_indices = not own_palettes and any(entry.key != entry.level for entry in contents.indices)
    if has_indices and {entry.key for entry in contents.entries} == {0, 255}:
        return dataclasses.replace(_BINARY, palettes_by_colour=False, snaps=False)
    has_white_ground = has_indices and any((it.key, it.colour) == (0, WHITE) for it in contents.indices)
    if contents.is_binary and not has_white_ground:
        return _BINARY
    if contents.is_grey and not has_indices:
        _check_levels(contents)
        return MaskRule("indices", palettes_by_colour=bool(contents.indices))
    if two := _two_soft_colours(contents):
        return MaskRule("colours", colours={it: at for at, it in enumerate(two)}, palettes_by_colour=True, snaps=True)
    if contents.indices and not own_palettes:
        return _shared_palette(contents)
    if faint := contents.index_among_colours:
        raise question(f"some have colours, and {quoted(contents.masks.example(faint))} has {faint}, as for an index")
    return MaskRule("colours", colours=_numbered(contents, {}), palettes_by_colour=True)


def _check_levels(contents: Contents) -> None:
    """For grey levels that are not just black and white, and would each become a class."""
    shares = contents.shares(by_level=True)
    levels = sorted(shares.pixels)
    is_mostly_255 = 2 * shares.pixels[255] > shares.pixels.total() - shares.pixels[0]
    if shares.is_blurred or contents.noisy or (is_mostly_255 and shares.has_ramp_to_white and len(levels) > MANY_EDGES):
        raise blurred(contents, shares, by_level=True)
    steps = np.diff(levels)
    are_spread = len(steps) > 1 and (steps.min() >= NOISE or (steps.min() > 2 and np.ptp(steps) <= 2))  # to be seen
    if are_spread and IGNORE in levels:
        where = contents.masks.example(next(entry for entry in contents.entries if entry.level == IGNORE))
        listed = ", ".join(map(str, levels))
        raise question(f"their values are {listed}, as in {quoted(where)}, and 255 may be a class or be ignored")


def _two_soft_colours(contents: Contents) -> list[int]:
    """Of masks in colour that have soft edges or noise. Between more classes than two, an edge could be any."""
    shares = contents.shares(by_level=False)
    if not (contents.noisy or shares.is_blurred):
        return []
    distinct: list[int] = []
    for colour in sorted(shares.areas, key=lambda it: -shares.pixels[it]):
        if (np.abs(channels(distinct) - channels([colour])).max(1) > NOISE).all():
            distinct.append(colour)
    if len(distinct) != 2:
        raise blurred(contents, shares, by_level=False)
    return sorted(distinct)


def _shared_palette(contents: Contents) -> MaskRule:
    palette = contents.shared_palette or {entry.key: entry.colour or 0 for entry in contents.indices}
    used = {entry.key for entry in contents.indices if palette.get(entry.key) == entry.colour}
    known = {palette[index]: index for index in sorted(palette, key=lambda it: (it in used, -it))}
    has_levels = any(it.form != "palette" and it.level and it.colour not in known for it in contents.entries)
    if not (contents.shared_palette or has_levels or contents.is_grey):  # a new index would say nothing
        return MaskRule("colours", colours=_numbered(contents, known), palettes_by_colour=True)
    rule = MaskRule("indices", colours=known, palette=palette)
    return dataclasses.replace(rule, colours=_numbered(contents, known, rule))


def _numbered(contents: Contents, known: dict[int, int], rule: MaskRule | None = None) -> dict[int, int]:
    """Gives the next numbers to the colours that `known` lacks, and that `rule` takes for no index."""
    others = {
        entry.colour
        for entry in contents.entries
        if entry.colour is not None and entry.colour not in known
        if not rule or entry.form == "palette" or listed_class(rule, *entry[:3]) is None
    }
    strays = dict.fromkeys(others & contents.stray_colours, IGNORE)
    others -= strays.keys()
    voc = _voc_colours()
    if (rule or VOC_VOID in others) and others <= voc.keys() and known.items() <= voc.items():
        return known | strays | {colour: voc[colour] for colour in others}
    if BLACK in others and 0 not in known.values():
        known, others = known | {BLACK: 0}, others - {BLACK}
    taken = {*known.values(), *(entry.key for entry in contents.entries if rule and entry.form == "grey")} - {IGNORE}
    first = max(taken, default=-1) + 1
    if others and first + len(others) > IGNORE:
        raise BuildError(
            f"The masks have {len(known) + len(others):,} colours, and there can be 255 classes. If each colour is one "
            "object, add --segment instances. Else merge some with --mask-classes."
        )
    return known | strays | {colour: number for number, colour in enumerate(sorted(others), first)}


def _voc_colours() -> dict[int, int]:
    """Pascal VOC deals the bits of an index to red, green and blue in turn, from their highest bit down."""
    return {
        sum((index >> bit & 1) << (23 - 8 * (bit % 3) - bit // 3) for bit in range(8)): index
        for index in (*range(21), IGNORE)
    }


def _extended(contents: Contents, before: MaskRule) -> MaskRule:
    """A shared palette may show a new index."""
    if before.kind != "indices":
        return before
    if contents.is_grey and (shares := contents.shares(by_level=True)).is_blurred:
        raise blurred(contents, shares, by_level=True)
    # Among class indices, the white of a 1-bit file is its index. Such dark greys are the indices themselves.
    has_own_greys = any(entry.key != entry.level and (entry.level or 0) < DARK for entry in contents.indices)
    if before.palettes_by_colour or (contents.is_grey and has_own_greys and not before.palette):
        return dataclasses.replace(before, palettes_by_colour=True)
    palette = dict(before.palette or contents.shared_palette)
    colours = {colour: index for index, colour in sorted(palette.items(), reverse=True)} | dict(before.colours)
    for entry in contents.indices:
        rule = dataclasses.replace(before, palette=palette, colours=colours)
        if entry.key not in palette and listed_class(rule, *entry[:3]) == entry.key:
            palette[entry.key] = entry.colour or 0
            colours.setdefault(entry.colour or 0, entry.key)
    return dataclasses.replace(before, palette=palette, colours=colours)


def _from_table(contents: Contents, table: ClassTable, before: MaskRule | None) -> MaskRule:
    palette = before.palette if before else contents.shared_palette
    rule = MaskRule("table", table.values, table.colours, palette, names=table.names)
    is_binary = before.kind == "binary" if before else contents.is_binary
    if is_binary and table.values.keys() in ({0, 1}, {0, 255}):  # 0 and 1 are the names of what they become
        values = {0: table.values[0], 255: table.values[max(table.values)]}
        return dataclasses.replace(_BINARY, values=values, names=table.names)
    has_colours = all(listed_class(rule, "rgb", it.colour or 0, it.colour) is not None for it in contents.indices)
    has_indices = all(listed_class(rule, *it[:3]) is not None or it.key == IGNORE for it in contents.indices)
    by_colour = not table.values or contents.has_own_palettes or (has_colours and not has_indices)
    if before and (not before.keeps_indices or before.palette or before.palettes_by_colour):
        by_colour = before.palettes_by_colour or not table.values
    rule = dataclasses.replace(rule, palettes_by_colour=by_colour)
    edges = [it for it in contents.entries if listed_class(rule, *it[:3]) is None and not contents.is_area(it)]
    if (before and before.snaps) or (_is_far_apart(rule) and (contents.noisy or len(edges) >= MANY_EDGES)):
        return dataclasses.replace(rule, snaps=True)
    return rule if is_binary or not table.values else dataclasses.replace(rule, values={IGNORE: IGNORE, **table.values})


def _is_far_apart(rule: MaskRule) -> bool:
    """Whether noise cannot turn one of its values or colours into another."""
    own = channels(sorted({*rule.colours, *(grey(value) for value in rule.values if 0 <= value <= 255)}))
    differences = np.abs(own[:, None] - own[None]).max(2)
    return len(own) > 1 and bool(differences[np.triu_indices(len(own), 1)].min() > NOISE)
