"""What splits may be called, and their order."""

import re

SPLIT_SPELLINGS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
SPLIT_NAME = re.compile(r"[a-z0-9_]{1,32}")  # it becomes a part of file names


def split_order(name: str) -> tuple[int, str]:
    return {"train": 0, "val": 1, "test": 2}.get(name, 3), name
