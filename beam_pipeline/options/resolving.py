"""From the options that were given, and a dataset's stored ones, to its settings."""

import dataclasses
import difflib
from collections.abc import Mapping
from typing import Any

from beam_pipeline.errors import UsageError
from beam_pipeline.options.declaration import flag
from beam_pipeline.options.label_types import merged_columns
from beam_pipeline.options.limits import covering_shapes
from beam_pipeline.options.settings import OPTIONS, Settings
from beam_pipeline.targets import TABLE_KINDS

_PLANNED = ("resolution", "buckets", "multiple")


def check_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the options that were given, in their stored form. Needs no dataset."""
    for name in options.keys() - OPTIONS.keys():
        close = difflib.get_close_matches(name, OPTIONS, n=1)
        raise UsageError(f"There is no option {name!r}." + (f" Did you mean {close[0]!r}?" if close else ""))
    given = {name: OPTIONS[name].parse(value) for name, value in options.items() if value is not None}
    if given.get("shapes") and (clash := [name for name in _PLANNED if name in given]):
        raise UsageError(f"--shapes fixes the buckets, so {flag(clash[0])} would do nothing. Give one or the other.")
    if given.get("label_pattern") and "label" in given:
        raise UsageError("--label-pattern gives the classes, so --label would do nothing. Give one or the other.")
    return given


def resolve(
    options: Mapping[str, Any],
    stored: Settings | None = None,
    rebuild: bool = False,
    decided: Mapping[str, Any] | None = None,
) -> Settings:
    """Fills the options left out from a dataset's stored settings, or else from the defaults."""
    given = check_options(options)
    if given.keys() & set(_PLANNED):
        given["shapes"] = None
    settings = dataclasses.replace(stored or Settings(), **given | _implied_by_labels(given, stored))
    _check_labels(settings, given)
    _check_masks(settings, given)
    if stored and not rebuild:
        check_unchanged(settings, stored, decided or {})
    if settings.shapes is None:
        _check_plannable(settings)
    return settings


def check_unchanged(settings: Settings, stored: Settings, decided: Mapping[str, Any]) -> None:
    """`decided` has the values that a build chose for options which it was not given. Those may now be stated."""
    differences = [
        f"{flag(name)} is {option.spell(getattr(settings, name))}, but was {option.spell(getattr(stored, name))}"
        for name, option in OPTIONS.items()
        if not option.is_adjustable and getattr(settings, name) != getattr(stored, name)
        if not (getattr(stored, name) is None and getattr(settings, name) == decided.get(name))
    ]
    differences += [  # they fix what an id or a position means. Tags and values may still be added
        f"--column {role} is {','.join(now) or 'none'}, but was {','.join(before) or 'none'}"
        for role in (kind.name for kind in TABLE_KINDS if kind.cells != "text")
        if (now := settings.roles.get(role, ())) != (before := stored.roles.get(role, ()))
        and (before or role == "label")
    ]
    if differences:
        raise UsageError(
            f"The dataset was built with other options: {'; '.join(differences)}. "
            "Leave them out to keep the stored values, or add --rebuild to start afresh as a new version."
        )


def _implied_by_labels(given: Mapping[str, Any], stored: Settings | None) -> dict[str, Any]:
    keeps_columns = stored and (given.get("table", stored.table) or not stored.table)  # they go with their table
    columns = merged_columns(stored.column if stored and keeps_columns else None, given.get("column"))
    implied: dict[str, Any] = {"column": columns}
    roles = dict(columns or ()).keys()
    has_other_targets = roles & {kind.name for kind in TABLE_KINDS} or given.get("annotations") or given.get("masks")
    if "label" in given:
        implied["label_pattern"] = None
    elif not stored and has_other_targets and "label" not in roles:
        # Those say what the images show, and their folder is called images/ or the like.
        implied["label"] = "top" if given.get("unlisted") == "folder" else "none"
    return implied


def _check_labels(settings: Settings, given: Mapping[str, Any]) -> None:
    if given.get("unlisted") and not settings.lists_images:
        raise UsageError("--unlisted is about a table, and there is none. Add --table FILE.")
    if settings.captions and "text" in settings.roles:
        raise UsageError("--captions and --column text both give the text. Give one or the other.")
    if "label" in settings.roles and given.get("label_pattern") and settings.unlisted != "folder":
        raise UsageError(
            "--column label gives the classes, so --label-pattern would do nothing. "
            "Leave it out, or add --unlisted folder to use it for images without a row."
        )


def _check_masks(settings: Settings, given: Mapping[str, Any]) -> None:
    if given.get("segment") and not settings.is_annotated:
        raise UsageError("--segment makes masks from --annotations or --masks, and there are none. Add one of them.")
    if settings.segment and settings.annotations and settings.masks:
        raise UsageError(
            "--segment makes masks from --annotations or from --masks, and both are given. "
            'Leave one out, or clear a stored one with --masks "" or --segment none.'
        )
    if given.get("mask_classes") and not settings.has_class_masks:
        raise UsageError("--mask-classes names the classes of --masks. Give that too, without --segment instances.")


def _check_plannable(settings: Settings) -> None:
    resolution, multiple = settings.resolution, settings.multiple
    if multiple > resolution:
        raise UsageError(f"--multiple {multiple} exceeds --resolution {resolution}. Choose a smaller --multiple.")
    if settings.fit != "pad" and not covering_shapes(resolution, multiple):
        raise UsageError(
            f"No shape with sides that are multiples of {multiple} holds 80 to 100% of {resolution} x {resolution} "
            "pixels. Choose a smaller --multiple, or a --resolution that it divides."
        )
