"""A YOLO data.yaml, as plain text: no value becomes a number, a truth value or an object."""

from typing import Any, NamedTuple

import yaml

from beam_pipeline.settings import SPLIT_SPELLINGS, split_order
from beam_pipeline.sources.annotations.objects import BadAnnotation, distinct_names
from beam_pipeline.text import printable

_NOTHING = ("", "~", "null", "Null", "NULL", "None")
_MOST_UNNAMED = 100_000


class Config(NamedTuple):
    names: dict[int, str]
    path: str
    entries: list[tuple[str, str]]  # a split, and a folder or a list of its images
    has_keypoints: bool


def parse_config(text: str) -> Config:
    """Raises BadAnnotation."""
    try:
        for event in yaml.parse(text, yaml.BaseLoader):
            if getattr(event, "tag", None):
                line = event.start_mark.line + 1
                raise BadAnnotation(f"has at line {line} a YAML tag, and those are not expanded. Write plain values")
        config = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or str(error)[:200]
        raise BadAnnotation(
            f"is not valid YAML{f', at line {mark.line + 1}' if mark else ''}: {printable(problem)}"
        ) from None
    if not isinstance(config, dict):
        raise BadAnnotation("has no keys. It needs names, and train, val or test")
    config = {key.lower(): value for key, value in config.items()}  # CVAT writes Train and Validation
    splits = sorted(config.keys() & SPLIT_SPELLINGS.keys(), key=lambda key: (split_order(SPLIT_SPELLINGS[key]), key))
    entries = [(SPLIT_SPELLINGS[key], entry) for key in splits for entry in _paths(key, config[key])]
    if not entries:
        raise BadAnnotation("has no train, val or test, which say where the images are")
    return Config(_names(config), "".join(_paths("path", config.get("path", ""))[:1]), entries, "kpt_shape" in config)


def _paths(key: str, value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in items):
        raise BadAnnotation(f"has neither a path nor a list of paths in {key}")
    return [item.strip().replace("\\", "/") for item in items if item.strip() not in _NOTHING]


def _names(config: dict[str, Any]) -> dict[int, str]:
    names, count = config.get("names"), config.get("nc")
    count = int(count) if isinstance(count, str) and count.isdecimal() and len(count) < 10 else None
    if names is None and count and count <= _MOST_UNNAMED:
        names = list(map(str, range(count)))
    if isinstance(names, list):
        names = {str(number): name for number, name in enumerate(names)}
    pairs = names.items() if isinstance(names, dict) else ()
    if not pairs or not all(key.isdecimal() and len(key) < 10 and isinstance(name, str) for key, name in pairs):
        raise BadAnnotation("needs names: a list of the classes, or a map from their numbers to them")
    if count is not None and count != len(pairs):
        raise BadAnnotation(f"has nc: {count}, and {len(pairs)} names")
    return distinct_names({int(key): name for key, name in pairs})
