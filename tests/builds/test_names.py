"""Names that look alike."""

import json
import os
import re

import kit
from hypothesis import given
from hypothesis import strategies as st
from in_memory import build

from beam_pipeline.text import stored_name

COMPOSED, DECOMPOSED = "caf\u00e9", "cafe\u0301"


def test_an_accent_makes_one_class_however_it_is_stored(tmp_path):
    built = kit.Built(kit.make_classes(tmp_path / "in", {DECOMPOSED: 2, "tea": 2}), tmp_path / "out")
    build(built.input, built.output)
    kit.make_classes(built.input, {COMPOSED: 2})
    build(built.input, built.output)
    assert (built.manifest["classes"], built.manifest["class_counts"]) == ([COMPOSED, "tea"], {"train": [4, 2]})
    assert all((built.input / path).is_file() for path in built.images())


def test_other_look_alikes_stay_apart_and_are_named(tmp_path, capsys):
    names = ["Cat", "cat", "dog", "dog ", "eel", "e\u200bel", "fox"]
    built = kit.Built(kit.make_classes(tmp_path / "in", dict.fromkeys(names, 1)), tmp_path / "out")
    for words in (["plan", built.input], ["build", built.input, built.output]):
        printed = kit.cli(capsys, *words)[1]
        assert r"'Cat' and 'cat'; 'dog' and 'dog '; 'eel' and 'e\u200bel'." in printed
    assert built.manifest["classes"] == sorted(names)


def test_a_byte_and_the_text_of_its_escape_are_different_paths(tmp_path, capsys):
    built, byte = kit.Built(tmp_path / "in", tmp_path / "out"), os.fsdecode(b"\xff")
    for name in (f"a/{byte}.jpg", r"a/\xff.jpg", r"a/\x5cxff.jpg", r"a/b\c.jpg", f"{byte}/1.jpg", r"\xff/1.jpg"):
        kit.put(built.input, name)
    for name in (f"a/{byte}.png", r"a/\xff.png"):
        kit.put(built.input, name, b"")
    build(built.input, built.output, max_rejected=0.5)
    paths = {r"a/\xff.jpg", r"a/\x5cxff.jpg", r"a/\x5cx5cxff.jpg", r"a/b\c.jpg", r"\xff/1.jpg", r"\x5cxff/1.jpg"}
    assert (
        built.images_of_both_readers().keys() == built.records.keys() == paths and len(built.manifest["classes"]) == 3
    )
    assert (
        len({row["path"] for row in json.loads(kit.cli(capsys, "info", built.output, "--rejected", "--json")[1])}) == 2
    )

    kit.put(built.input, "a/new.jpg")
    build(built.input, built.output)
    assert built.manifest["changes"] == {"added": 1, "changed": 0, "removed": 0}


@given(
    st.lists(st.sampled_from([b"\\", b"x", b"5c", b"ff", b"\xff", b"\xc3", b"\xa9", b"41"]), max_size=8).map(b"".join)
)
def test_a_stored_name_gives_the_true_one_back(name):
    stored = stored_name(os.fsdecode(name)).encode()
    assert re.sub(rb"\\x(5c|[89a-f][0-9a-f])", lambda found: bytes.fromhex(found[1].decode()), stored) == name
