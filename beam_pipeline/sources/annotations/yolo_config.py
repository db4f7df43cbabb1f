"""A YOLO data.yaml, as plain text: no value becomes a number, a truth value or an object."""

from typing import Any, NamedTuple

import yaml

from beam_pipeline.options.split_names import SPLIT_SPELLINGS, split_order
from beam_pipeline.sources.annotations.objects import BadAnnotation, distinct_names
from beam_pipeline.text import printable, quoted

_NOTHING = ("", "~", "null", "Null", "NULL", "None")
_MOST_UNNAMED = 100_000
_DEEPEST = 20  # lists and maps in one another. The parser slows down with each


class Config(NamedTuple):
    names: dict[int, str]
    path: str
    entries: list[tuple[str, str]]  # a split, and a folder or a list of its images
    has_keypoints: bool


def parse_config(text: str) -> Config:
    """Raises BadAnnotation."""
    try:
        _check_plain(text)
        config = yaml.load(text, _EachKeyOnce)
    except yaml.YAMLError as error:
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


def _check_plain(text: str) -> None:
    depth = 0
    for event in yaml.parse(text, yaml.BaseLoader):
        line = event.start_mark.line + 1
        if getattr(event, "tag", None):
            raise BadAnnotation(f"has at line {line} a YAML tag, and those are not expanded. Write plain values")
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > _DEEPEST:
            raise BadAnnotation(f"has at line {line} lists or maps over {_DEEPEST} deep, which is the limit")


class _EachKeyOnce(yaml.BaseLoader):
    """PyYAML lets the last of two values win. Keys are compared as they are used: Train is train, and 01 is 1."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping, first = super().construct_mapping(node, deep), dict[str, tuple[int, Any]]()
        for key, value in node.value:
            name = key.value.lstrip("0") if key.value.isdecimal() else key.value.lower()
            line, content = key.start_mark.line + 1, self.construct_object(value)
            earlier_line, earlier = first.setdefault(name, (line, content))
            if earlier is not content and (not isinstance(content, str) or earlier != content):
                raise BadAnnotation(
                    f"has the key {quoted(key.value)} at line {earlier_line} and at line {line}. Keep one"
                )
        return mapping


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
