"""Checking the options that choose files and say where their labels are. Each check returns the stored form."""

import csv
import functools
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from beam_pipeline.errors import UsageError

Columns = tuple[tuple[str, tuple[str, ...]], ...]  # each role, with the names of its columns

ROLES = ("path", "label", "tags", "values", "text", "split", "group")
PATH_OPTIONS = ("table", "annotations", "masks")  # a relative path that is stored is below the input
_SEVERAL_COLUMNS = ("tags", "values")


def _texts(flag: str, value: Any) -> list[str]:
    """One or several. An empty one is dropped, so that `--exclude ""` clears a stored list."""
    items = list(value) if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str | os.PathLike) for item in items):
        raise UsageError(f"{flag} takes a string or a list of strings; found {value!r}.")
    return list(filter(None, map(os.fspath, items)))


def _paths(flag: str, value: Any) -> tuple[str, ...] | None:
    return tuple(dict.fromkeys(_texts(flag, value))) or None


def _label_pattern(value: Any) -> str | None:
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


def _columns(value: Any) -> Columns | None:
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
        if len({name.casefold() for name in names}) < len(names):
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


def naming_noun(settings: Mapping[str, Any]) -> str:
    """What names the images of a dataset with these options, in words."""
    nouns = zip(PATH_OPTIONS, ("row", "annotation", "mask"), strict=True)
    return " or ".join(noun for option, noun in nouns if settings.get(option))


CHECKS: dict[str, Callable[[Any], Any]] = {
    "include": lambda value: tuple(_texts("--include", value)) or None,
    "exclude": lambda value: tuple(_texts("--exclude", value)) or None,
    "label_pattern": _label_pattern,
    **{name: functools.partial(_paths, f"--{name}") for name in PATH_OPTIONS},
    "column": _columns,
}
