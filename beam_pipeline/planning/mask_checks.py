"""Stopping a build whose masks do not fit its rule, or do not tell one."""

from collections.abc import Sequence

from beam_pipeline.errors import BuildError
from beam_pipeline.format.decisions import IGNORE, VOC_VOID, MaskRule, grey
from beam_pipeline.imaging.masks.classes import listed_class, nearest
from beam_pipeline.planning.mask_counts import FAINT, LEAST_AREA, Contents, MaskKey, Shares
from beam_pipeline.text import quoted

NOISE = 24  # levels by which a lossy file may miss a colour
_TABLE = "Give --mask-classes a table with a row for each class: its name, and its value or its r, g and b."


def check_same_classes(rule: MaskRule, before: MaskRule, stored: Sequence[int]) -> None:
    known = [
        (MaskKey("grey", value, grey(value) if 0 <= value <= 255 else None), it) for value, it in before.values.items()
    ]
    if before.keeps_indices:
        known += [(MaskKey("palette", it, before.palette[it]), it) for it in stored if it in before.palette]
        others = set(stored) - before.palette.keys() - set(before.colours.values())
        known += [(MaskKey("grey", it, grey(it)), it) for it in sorted(others)]
    if not before.keeps_indices or before.palette:
        known += [(MaskKey("rgb", it, it), n) for it, n in before.colours.items() if before.palette.get(n) != it]
    for entry, then in known:
        if then in stored and (now := listed_class(rule, *entry[:3])) != then:
            result = "has no row for it" if now is None else f"would make it {now}"
            raise BuildError(
                f"The dataset stores {entry} of its masks as {then}, and --mask-classes {result}. Keep the table's "
                "classes in that order, with new ones at the end, or add --rebuild to store all masks anew."
            )


def check_known(contents: Contents, rule: MaskRule, is_update: bool) -> None:
    if (noisy := contents.noisy) and not rule.snaps:
        raise BuildError(
            f"The mask {quoted(contents.masks.example(noisy))} is lossy, or has soft edges, and the dataset's classes "
            "could be mixed up in it. Export it as PNG without smoothing, or leave its image out with --exclude."
        )
    unlisted = [entry for entry in contents.entries if listed_class(rule, *entry[:3]) is None]
    if rule.snaps:
        distances = nearest(rule, [entry.colour or 0 for entry in unlisted])[1].tolist()
        unlisted = [it for it, far in zip(unlisted, distances, strict=True) if _is_a_class(contents, it, far)]
    if rule.kind == "colours":  # it has ignored some as strays
        unlisted += [
            entry
            for entry in contents.entries
            if rule.colours.get(entry.colour or 0) == IGNORE and entry.colour != VOC_VOID
            if contents.masks.flat[entry] >= LEAST_AREA
        ]
    if unlisted:
        _refuse_unknown(contents.masks.example(unlisted[0]), str(unlisted[0]), rule, is_update)


def check_not_faint(contents: Contents, rule: MaskRule, is_update: bool) -> None:
    """Thin lines of 1 on 0 would pass for noise, and be erased."""
    if rule.snaps and contents.masks.examples[FAINT] and listed_class(rule, "grey", 1, grey(1)) is None:
        what = "only values near 0, where others have 0 and 255"
        _refuse_unknown(contents.masks.example(FAINT), what, rule, is_update)


def _is_a_class(contents: Contents, entry: MaskKey, distance: int) -> bool:
    """`distance` is to the nearest that is listed. Noise has flat patches near those, and an enlarged edge anywhere."""
    if entry.colour is None:
        return True
    is_blurred = entry.is_noisy or entry.is_soft
    is_area = contents.is_area(entry, 0.8) and distance > NOISE if is_blurred else contents.is_area(entry)
    return is_area and contents.masks.flat[entry] >= LEAST_AREA


def _refuse_unknown(path: str, what: str, rule: MaskRule, is_update: bool) -> None:
    if rule.names:
        advice = "Add a row for it at the end of the table of --mask-classes, or mend the mask."
    elif is_update:
        advice = "Mend the mask, or add --rebuild to find the classes anew, or list them all with --mask-classes."
    else:
        advice = _TABLE
    raise BuildError(f"The mask {quoted(path)} has {what}, which is none of the dataset's classes. {advice}")


def blurred(contents: Contents, shares: Shares, by_level: bool) -> BuildError:
    areas = set(shares.areas)
    edge = next((it for it in contents.entries if (it.level if by_level else it.colour) not in areas), None)
    where = contents.masks.example(contents.noisy or edge or contents.entries[0])
    return question(f"soft edges or lossy noise blur them, as in {quoted(where)}")


def question(clause: str) -> BuildError:
    return BuildError(f"The masks do not tell their classes: {clause}. {_TABLE}")
