"""Choosing one rule for all of a dataset's masks, and holding the masks of an update to it."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from beam_pipeline.errors import BuildError
from beam_pipeline.format.decisions import BLACK, IGNORE, VOC_VOID, WHITE, MaskRule, grey
from beam_pipeline.imaging.masks.classes import channels, listed_class, nearest
from beam_pipeline.planning.mask_counts import BRIGHT, DARK, Contents, Entry, NewMasks, Shares
from beam_pipeline.sources.annotations.mask_classes import ClassTable
from beam_pipeline.text import quoted

_BINARY = MaskRule("binary", {0: 0, 255: 1}, palettes_by_colour=True, snaps=True)
_NOISE = 24  # levels by which a lossy file may miss a colour
_MANY_EDGES = 8  # values that fill no area. Fewer may be classes that are drawn as lines
_TABLE = "Give --mask-classes a table with a row for each class: its name, and its value or its r, g and b."


def choose_rule(
    masks: NewMasks, table: ClassTable | None, before: MaskRule | None, stored: Sequence[int]
) -> MaskRule | None:
    """`stored` are the values that the dataset's masks have so far. None while all masks are blank."""
    contents = Contents(masks)
    if table:
        rule = _from_table(contents, table, before)
        if before:
            _check_same_classes(rule, before, stored)
    elif before:
        rule = _extended(contents, before)
    elif all(entry.level == entry.key == 0 for entry in contents.entries):
        return None
    else:
        rule = _from_contents(contents)
    _check_known(contents, rule, is_update=before is not None)
    return rule


def _from_contents(contents: Contents) -> MaskRule:
    own_palettes = contents.has_own_palettes
    if contents.clash and not own_palettes:
        first, second = (f"{entry} in {quoted(contents.masks.example(entry))}" for entry in contents.clash)
        raise _question(f"it is unclear whether their colours or their indices count: there is {first}, and {second}")
    has_indices = not own_palettes and any(it.form == "palette" and it.key != it.level for it in contents.entries)
    if (
        contents.is_grey
        and _is_binary(contents)
        and not (has_indices and contents.palette.keys() <= {0, 1} and WHITE in contents.palette.get(0, ()))
    ):
        return _BINARY
    if contents.is_grey and not has_indices:
        _check_levels(contents)
        return _shared_palette(contents) if not own_palettes else _own_greys()
    if two := _two_soft_colours(contents):
        return MaskRule("colours", colours={it: at for at, it in enumerate(two)}, palettes_by_colour=True, snaps=True)
    if contents.palette and not own_palettes:
        return _shared_palette(contents)
    return MaskRule("colours", colours=_numbered(contents, {}), palettes_by_colour=True)


def _is_binary(contents: Contents) -> bool:
    """Black and white; and between them, if anything, only what soft edges and lossy formats leave."""
    shares = contents.shares(by_level=True)
    upper = {level: count for level, count in shares.pixels.items() if level >= 128}
    if (
        not upper
        or max(upper, key=lambda level: (upper[level], level)) < BRIGHT + 16
        or min(shares.pixels) < 0
        or max(upper) > 255
    ):
        return False
    if shares.pixels.keys() <= {0, 255}:
        return True
    between = [level for level in shares.pixels if DARK <= level < BRIGHT]
    dark, bright = ([level for level in shares.areas if level in end] for end in (range(DARK), range(BRIGHT, 256)))
    has_areas_between = sum(shares.flat[it] for it in between) > 0.2 * sum(shares.pixels[it] for it in between)
    is_mostly_ends = 2 * sum(shares.pixels[level] for level in between) < shares.pixels.total()
    has_ramp = len(upper) > 2 or contents.noisy is not None
    return has_ramp and is_mostly_ends and not has_areas_between and shares.areas == dark[:1] + bright[:1]


def _check_levels(contents: Contents) -> None:
    """For grey levels that are not just black and white, and would each become a class."""
    shares = contents.shares(by_level=True)
    levels = sorted(shares.pixels)
    if _is_blurred(shares) or contents.noisy:
        raise _blurred(contents, shares, by_level=True)
    if IGNORE in levels and len(levels) > 2 and min(np.diff(levels)) >= _NOISE:
        where = contents.masks.example(next(entry for entry in contents.entries if entry.level == IGNORE))
        listed = ", ".join(map(str, levels))
        raise _question(f"their values are {listed}, as in {quoted(where)}, and 255 may be a class or be ignored")


def _is_blurred(shares: Shares) -> bool:
    """Some areas, and many more values that lie between them and only along edges."""
    areas = shares.areas
    edges = [key for key in shares.pixels.keys() - set(areas) if areas and areas[0] < key < areas[-1]]
    is_mostly_areas = 2 * sum(shares.pixels[key] for key in areas) > shares.pixels.total()
    is_thin = sum(shares.flat[key] for key in edges) < 0.2 * sum(shares.pixels[key] for key in edges)
    return is_mostly_areas and is_thin and len(edges) >= max(_MANY_EDGES, 2 * len(areas))


def _two_soft_colours(contents: Contents) -> list[int]:
    """Of masks in colour that have soft edges or noise. Between more classes than two, an edge could be any."""
    shares = contents.shares(by_level=False)
    if not (contents.noisy or _is_blurred(shares)):
        return []
    distinct: list[int] = []
    for colour in sorted(shares.areas, key=lambda it: -shares.pixels[it]):
        if (np.abs(channels(distinct) - channels([colour])).max(1) > _NOISE).all():
            distinct.append(colour)
    if len(distinct) != 2:
        raise _blurred(contents, shares, by_level=False)
    return sorted(distinct)


def _own_greys() -> MaskRule:
    """Grey masks, some of which a program has given palettes."""
    return MaskRule("indices", colours={grey(level): level for level in range(256)})


def _shared_palette(contents: Contents) -> MaskRule:
    palette = {index: min(colours) for index, colours in contents.palette.items()}
    known = {colour: index for index, colour in sorted(palette.items(), reverse=True)}
    has_levels = any(
        entry.form != "palette" and entry.level and entry.colour not in known for entry in contents.entries
    )
    if contents.are_palettes_packed and not has_levels and not contents.is_grey:  # a new index would say nothing
        return MaskRule("colours", colours=_numbered(contents, known), palettes_by_colour=True)
    rule = MaskRule("indices", colours=known, palette=palette)
    return dataclasses.replace(rule, colours=_numbered(contents, known, rule)) if palette else rule


def _numbered(contents: Contents, known: dict[int, int], rule: MaskRule | None = None) -> dict[int, int]:
    """Gives the next numbers to the colours that `known` lacks, and that `rule` takes for no index."""
    others = {
        entry.colour or 0
        for entry in contents.entries
        if entry.colour is not None and entry.colour not in known
        if not (rule and listed_class(rule, *entry[:3]) is not None)
    }
    if (
        VOC_VOID in others
        and others <= _voc_colours().keys()
        and all(_voc_colours().get(it) == known[it] for it in known)
    ):
        return known | {colour: _voc_colours()[colour] for colour in others}
    if BLACK in others and 0 not in known.values():
        known, others = known | {BLACK: 0}, others - {BLACK}
    taken = {*known.values(), *(entry.key for entry in contents.entries if rule and entry.form == "grey")} - {IGNORE}
    first = max(taken, default=-1) + 1
    if others and first + len(others) > IGNORE:
        raise BuildError(
            f"The masks have {len(known) + len(others):,} colours, and there can be 255 classes. If each colour is one "
            "object, add --segment instances. Else merge some with --mask-classes."
        )
    return known | {colour: number for number, colour in enumerate(sorted(others), first)}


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
    if contents.is_grey and _is_blurred(shares := contents.shares(by_level=True)):
        raise _blurred(contents, shares, by_level=True)
    palette, colours = dict(before.palette), dict(before.colours)
    for entry in contents.entries:
        rule = dataclasses.replace(before, palette=palette, colours=colours)
        if entry.form == "palette" and entry.key not in palette and listed_class(rule, *entry[:3]) == entry.key:
            palette[entry.key] = entry.colour or 0
            colours.setdefault(entry.colour or 0, entry.key)
    return dataclasses.replace(before, palette=palette, colours=colours)


def _from_table(contents: Contents, table: ClassTable, before: MaskRule | None) -> MaskRule:
    rule = MaskRule("table", table.values, table.colours, names=table.names)
    is_binary = before.kind == "binary" if before else contents.is_grey and _is_binary(contents)
    if is_binary and table.values.keys() in ({0, 1}, {0, 255}):  # 0 and 1 are the names of what they become
        values = {0: table.values[0], 255: table.values[max(table.values)]}
        return dataclasses.replace(_BINARY, values=values, names=table.names)
    palettes = [entry for entry in contents.entries if entry.form == "palette"]
    has_colours = all(listed_class(rule, "rgb", entry.colour or 0, entry.colour) is not None for entry in palettes)
    has_indices = all(entry.key in (*table.values, IGNORE) for entry in palettes)
    by_colour = not table.values or contents.has_own_palettes or (has_colours and not has_indices)
    if before and (not before.keeps_indices or before.palette):
        by_colour = before.palettes_by_colour or not table.values
    rule = dataclasses.replace(rule, palettes_by_colour=by_colour)
    edges = [it for it in contents.entries if listed_class(rule, *it[:3]) is None and not contents.is_area(it)]
    if (before and before.snaps) or (_is_far_apart(rule) and (contents.noisy or len(edges) >= _MANY_EDGES)):
        return dataclasses.replace(rule, snaps=True)
    return rule if is_binary or not table.values else dataclasses.replace(rule, values={IGNORE: IGNORE, **table.values})


def _is_far_apart(rule: MaskRule) -> bool:
    """Whether noise cannot turn one of its values or colours into another."""
    own = channels(sorted({*rule.colours, *(grey(value) for value in rule.values if 0 <= value <= 255)}))
    differences = np.abs(own[:, None] - own[None]).max(2)
    return len(own) > 1 and bool(differences[np.triu_indices(len(own), 1)].min() > _NOISE)


def _check_same_classes(rule: MaskRule, before: MaskRule, stored: Sequence[int]) -> None:
    known = [
        (Entry("grey", value, grey(value) if 0 <= value <= 255 else None), it) for value, it in before.values.items()
    ]
    if before.keeps_indices:
        known += [(Entry("palette", it, before.palette[it]), it) for it in stored if it in before.palette]
        others = set(stored) - before.palette.keys() - set(before.colours.values() if before.palette else ())
        known += [(Entry("grey", it, grey(it)), it) for it in sorted(others)]
    if not before.keeps_indices or before.palette:
        known += [(Entry("rgb", it, it), n) for it, n in before.colours.items() if before.palette.get(n) != it]
    for entry, then in known:
        if then in stored and (now := listed_class(rule, *entry[:3])) != then:
            result = "has no row for it" if now is None else f"would make it {now}"
            raise BuildError(
                f"The dataset stores {entry} of its masks as {then}, and --mask-classes {result}. Keep the table's "
                "classes in that order, with new ones at the end, or add --rebuild to store all masks anew."
            )


def _check_known(contents: Contents, rule: MaskRule, is_update: bool) -> None:
    if (noisy := contents.noisy) and not rule.snaps:
        raise BuildError(
            f"The mask {quoted(contents.masks.example(noisy))} is lossy, or has soft edges, and the dataset's classes "
            "could be mixed up in it. Export it as PNG without smoothing, or leave its image out with --exclude."
        )
    unlisted = [entry for entry in contents.entries if listed_class(rule, *entry[:3]) is None]
    if rule.snaps:
        distances = nearest(rule, [entry.colour or 0 for entry in unlisted])[1].tolist()
        unlisted = [
            entry
            for entry, distance in zip(unlisted, distances, strict=True)
            if entry.colour is None or (distance > _NOISE and _is_a_class(contents, entry))
        ]
    if unlisted:
        _refuse_unknown(contents.masks.example(unlisted[0]), str(unlisted[0]), rule, is_update)
    if rule.kind == "binary" and contents.masks.examples["faint"]:
        _refuse_unknown(
            contents.masks.example("faint"), "only values near 0, where others have 0 and 255", rule, is_update
        )


def _is_a_class(contents: Contents, entry: Entry) -> bool:
    """Of a few pixels along a soft edge, most may be flat by chance."""
    return contents.is_area(entry) and contents.masks.flat[entry] >= 16


def _refuse_unknown(path: str, what: str, rule: MaskRule, is_update: bool) -> None:
    if rule.names:
        advice = "Add a row for it at the end of the table of --mask-classes, or mend the mask."
    elif is_update:
        advice = "Mend the mask, or add --rebuild to find the classes anew, or list them all with --mask-classes."
    else:
        advice = _TABLE
    raise BuildError(f"The mask {quoted(path)} has {what}, which is none of the dataset's classes. {advice}")


def _blurred(contents: Contents, shares: Shares, by_level: bool) -> BuildError:
    areas = set(shares.areas)
    edge = next((it for it in contents.entries if (it.level if by_level else it.colour) not in areas), None)
    where = contents.masks.example(contents.noisy or edge or contents.entries[0])
    return _question(f"soft edges or lossy noise blur more than two of them, as in {quoted(where)}")


def _question(clause: str) -> BuildError:
    return BuildError(f"The masks do not tell their classes: {clause}. {_TABLE}")
