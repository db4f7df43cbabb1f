"""A manifest or a table part from a release that knew fewer keys, or more."""

import json

import kit
import pytest

from beam_pipeline import DatasetError, build

OPTIONAL_KEYS = (
    "created run layout listing waste shrunk_to_fit reasons repairs non_srgb duplicates changes warnings report"
)
OPTIONAL_COLUMNS = "etag reason detail orientation lossy non_srgb repairs crop levels raw_path"


def assert_opens_and_updates(built, capsys):
    before = built.records
    assert len(built.images()) == 24
    assert [kit.cli(capsys, command, built.output)[0] for command in ("info", "verify")] == [0, 0]
    (built.input / "cat/001.jpg").unlink()
    damaged = next(shard for shard in built.manifest["shards"] if shard != before["cat/001.jpg"]["shard"])
    data = (built.output / damaged["path"]).read_bytes()
    (built.output / damaged["path"]).unlink()
    assert build(built.input, built.output).version == 2
    assert built.manifest["changes"] == {"added": 0, "changed": 0, "removed": 1}
    assert built.records.keys() == before.keys() - {"cat/001.jpg"} and built.shard_bytes[damaged["path"]] == data


def test_missing_keys_take_defaults_and_unknown_ones_are_ignored(small, capsys):
    manifest = {key: value for key, value in small.manifest.items() if key not in OPTIONAL_KEYS.split()}
    del manifest["settings"]["value_range"]
    for part in (manifest, manifest["settings"], *manifest["shards"]):
        part.pop("since", None)
        part["from_a_later_release"] = [1]
    kit.store_manifest(small, json.dumps(manifest))
    assert_opens_and_updates(small, capsys)


@pytest.mark.parametrize("key", ["shards", "files", "classes", "mean"])
def test_a_key_that_nothing_can_stand_in_for_is_still_needed(small, key):
    kit.store_manifest(small, json.dumps({name: value for name, value in small.manifest.items() if name != key}))
    with pytest.raises(DatasetError, match=f"is damaged.*{key}"):
        small.open()


def test_missing_columns_take_defaults_and_unknown_ones_are_ignored(tmp_path, capsys):
    """With a crop, so that the restored shard shows the geometry to have been worked out again."""
    built = kit.Built(kit.make_classes(tmp_path / "in", {"cat": 12, "dog": 12}), tmp_path / "out")
    build(built.input, built.output, fit="crop", shapes="20x24,24x20", encoding="png")
    kit.drop_columns(built, OPTIONAL_COLUMNS.split())
    assert_opens_and_updates(built, capsys)
