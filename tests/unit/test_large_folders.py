"""Dividing the listing of one folder. test_object_stores.py does it on real servers."""

import bisect
import dataclasses
import os
import random

import kit
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_pipeline import StorageError
from beam_pipeline.filesystems import open_folder
from beam_pipeline.filesystems.folder import Stamp
from beam_pipeline.filesystems.objects import Clients, Page
from beam_pipeline.filesystems.s3 import S3Folder
from beam_pipeline.sources.inputs import listing
from beam_pipeline.sources.inputs.listing import Visit


def in_shares(root, size):
    """The samples that each visit finds, when every visit goes to another worker."""
    waiting, parts = [listing.start(root)], []
    while waiting:
        found = list(listing.scan(root, waiting.pop(), size))
        waiting += [visit for visit in found if isinstance(visit, Visit)]
        parts.append([sample for sample in found if not isinstance(sample, Visit)])
    return parts


def assert_same_as_one_walk(root, parts):
    whole = listing.walk(root, listing.start(root))
    assert sorted((sample for part in parts for sample in part), key=repr) == sorted(whole, key=repr)


def test_a_folder_on_disk(tmp_path):
    for number in range(200):
        kit.put(tmp_path, f"cat/{number}.jpg", b"x" * number)
        kit.put(tmp_path, f"notes/{number}.txt", b"")
    for name in ("cat/.hidden.jpg", "cat/sub/1.jpg", "other/1.jpg", os.fsdecode(b"cat/caf\xe9.jpg")):
        kit.put(tmp_path, name, b"x")
    for name, target in {"file.jpg": "1.jpg", "broken.jpg": "gone", "folder": "../other", "loop": ".."}.items():
        (tmp_path / "cat" / name).symlink_to(target)
    parts = in_shares(root := open_folder(tmp_path), 10)
    assert_same_as_one_walk(root, parts)
    assert max(sum(sample.path.startswith("cat/") for sample in part) for part in parts) <= 10
    kinds = [sample.source.kind for part in parts for sample in part if sample.path == "notes/"]
    assert kinds == ["folder_of_other_files"]


def test_a_folder_that_vanishes_before_its_shares_are_listed(tmp_path):
    root = open_folder(kit.make_classes(tmp_path, {"cat": 6}))
    *_, share = listing.scan(root, Visit("cat/", frozenset()), 2)
    (tmp_path / "cat").rename(tmp_path / "away")
    with pytest.raises(StorageError, match="vanished"):
        list(listing.scan(root, share))


@dataclasses.dataclass(frozen=True)
class Paged(S3Folder):
    """Lists by S3's documented rules, in short pages, so that a test can have any names in any number of pages."""

    keys: tuple[str, ...] = ()
    page_size: int = 4
    is_a_tree: bool = False  # as SeaweedFS is, which orders a folder by its name without the slash

    def holds(self, name, prefix=""):
        return False

    def _page(self, prefix, after, token):
        first = 0 if self.is_a_tree else bisect.bisect(self.keys, after)
        later = (key[len(prefix) :] for key in self.keys[first:] if key.startswith(prefix))
        children = list(dict.fromkeys(prefix + "".join(name.partition("/")[:2]) for name in later))
        if self.is_a_tree:
            children = sorted((key for key in children if key.rstrip("/") > after), key=lambda key: key.rstrip("/"))
        end = int(token or 0) + self.page_size
        page = children[end - self.page_size : end]
        files, folders = ([key for key in page if key.endswith("/") == kind] for kind in (False, True))
        return Page([(key, Stamp(1)) for key in files], folders, str(end) if end < len(children) else None)


def paged(names, page_size, is_a_tree=False):
    return Paged("s3://bucket", Clients(), tuple(sorted(names)), page_size, is_a_tree)


@given(st.sets(st.from_regex(r"\A[019a-]{1,4}(\.jpg|\.jpg|\.jpg|é\.png|/1\.jpg|)\Z"), min_size=30, max_size=120))
def test_ranges_hold_every_name_once(names):
    assert_same_as_one_walk(root := paged(names, 4), in_shares(root, 1))


@pytest.mark.parametrize("is_a_tree", [False, True])
@pytest.mark.parametrize("pattern", ["{:04d}.jpg", "im-{:04d}.jpg", "{:04d}-1.jpg"])
def test_a_folder_may_be_named_as_any_start_of_a_file_name(pattern, is_a_tree):
    files = [pattern.format(number) for number in range(0, 3000, 7)]
    folders = {name[:end] for name in files[::40] for end in range(1, len(name))}
    root = paged([*files, *(f"{folder}/1.jpg" for folder in folders)], 10, is_a_tree)
    assert_same_as_one_walk(root, parts := in_shares(root, 3))
    assert max(map(len, parts)) < len(files) / 2


@pytest.mark.parametrize(
    "name",
    ["{:07d}.jpg".format, "IMG_2024_{}.jpg".format, lambda seed: f"{random.Random(seed).getrandbits(64):016x}.jpg"],
)
def test_usual_names_are_spread_over_many_ranges(name):
    parts = in_shares(paged(map(name, range(5000)), 50), 50)
    assert sum(map(len, parts)) == 5000 and max(map(len, parts)) <= 200
