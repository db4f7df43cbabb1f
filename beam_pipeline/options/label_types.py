"""The types of the options that choose files and say where their labels are."""

import csv
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from beam_pipeline.errors import UsageError
from beam_pipeline.options.declaration import ValueType, flag
from beam_pipeline.targets import TABLE_KINDS

Columns = tuple[tuple[str, tuple[str, ...]], ...]  # each role, with the names of its columns

ROLES = ("path", *(kind.name for kind in TABLE_KINDS), "split", "group")
_SEVERAL_COLUMNS = [kind.name for kind in TABLE_KINDS if kind.cells in ("names", "numbers")]


def paths(metavar: str) -> ValueType:
    return ValueType(_paths, metavar, list, unset="none", is_repeatable=True)


def _texts(name: str, value: Any) -> tuple[str, ...] | None:
    """One or several. An empty one is dropped, so that `--exclude ""` clears a stored list."""
    items = list(value) if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str | os.PathLike) for item in items):
        raise UsageError(f"{flag(name)} takes a string or a list of strings; found {value!r}.")
    return tuple(filter(None, map(os.fspath, items))) or None


def _paths(name: str, value: Any) -> tuple[str, ...] | None:
    return tuple(dict.fromkeys(_texts(name, value) or ())) or None


def _label_pattern(name: str, value: Any) -> str | None:
    rule = r"--label-pattern takes a regular expression with the class in parentheses, such as '([^/]+)_\d+\.jpg$'"
    if not isinstance(text := value.pattern if isinstance(value, re.Pattern) else value, str):
        raise UsageError(f"{rule}; found {value!r}.")
    try:
        groups = re.compile(text).groups
    except re.error as error:
        raise UsageError(f"{rule}; {text!r} is not valid: {error}.") from None
    if text and not groups:
        raise UsageError(f"{rule}; {text!r} has no parentheses.")
    if isinstance(value, re.Pattern) and value.flags != re.compile(text).flags:
        raise UsageError("Only the text of label_pattern is stored, so write its flags there, as in '(?i)...'.")
    return text or None


def _columns(name: str, value: Any) -> Columns | None:
    """A role without a name stays, since it clears a stored one."""
    rule = f"--column takes ROLE=NAME, such as label=species. The roles are {', '.join(ROLES)}"
    given: Iterable[Any] = value.items() if isinstance(value, Mapping) else [value] if isinstance(value, str) else value
    found: dict[str, list[str]] = {}
    try:
        for role, names in (item.split("=", 1) if isinstance(item, str) else item for item in given):
            role = ROLES[ROLES.index(role.strip().lower())]
            found.setdefault(role, []).extend(_names(role, names))
    except (AttributeError, TypeError, ValueError, csv.Error):
        raise UsageError(f"{rule}; found {value!r}.") from None
    for role, names in found.items():
        if len(names) > 1 and role not in _SEVERAL_COLUMNS:
            raise UsageError(f"--column {role} takes one column; found {names!r}.")
        if len(set(map(str.casefold, names))) < len(names):
            raise UsageError(f"--column {role} names a column twice: {names!r}.")
    return tuple((role, tuple(found[role])) for role in ROLES if role in found) or None


def _names(role: str, names: Any) -> list[str]:
    if isinstance(names, str) and role in _SEVERAL_COLUMNS:
        names = next(csv.reader([names], skipinitialspace=True), [])
    return list(filter(None, (str(name).strip() for name in ([names] if isinstance(names, str | int) else names))))


def merged_columns(stored: Columns | None, given: Columns | None) -> Columns | None:
    """A role that is left out keeps its stored columns."""
    roles = dict(stored or ()) | dict(given or ())
    return tuple((role, names) for role, names in roles.items() if names) or None


GLOBS = ValueType(_texts, "GLOB", list, unset="none", is_repeatable=True)
LABEL_PATTERN = ValueType(_label_pattern, "REGEX", spell=repr, unset="none")
COLUMNS = ValueType(
    _columns,
    "ROLE=NAME[,NAME...]",
    lambda it: {role: list(names) for role, names in it},
    unset="none",
    is_repeatable=True,
)
