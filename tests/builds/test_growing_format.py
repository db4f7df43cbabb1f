"""A manifest or a table part from a release that knew fewer keys, or more."""

import json

import kit
import pytest
from in_memory import build

from beam_pipeline import DatasetError
from beam_pipeline.build import make_request
from beam_pipeline.pipeline import in_memory
from beam_pipeline.progress import Progress

OPTIONAL_KEYS = (
    "created run layout listing waste shrunk_to_fit reasons repairs non_srgb duplicates changes warnings report"
    " scales_to_bucket feeders pixels_kept worst_losses"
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
    for part in (manifest, *manifest["shards"]):
        part.pop("since", None)
        part["from_a_later_release"] = [1]
    kit.store_manifest(small, json.dumps(manifest))
    assert_opens_and_updates(small, capsys)


@pytest.mark.parametrize("later", [{"settings": {"max_blur": 32}}, {"layout_rules": 3}], ids=str)
def test_unknown_settings_stop_an_update_but_neither_a_reader_nor_a_rebuild(small, later):
    manifest = small.manifest
    kit.store_manifest(
        small, json.dumps(manifest | later | {"settings": manifest["settings"] | later.get("settings", {})})
    )
    kit.put(small.input, "cat/new.jpg")
    before = kit.snapshot(small.output)
    with pytest.raises(DatasetError, match=r"does not know: '(--max-blur|layout_rules)'. Upgrade"):
        build(small.input, small.output)
    assert kit.snapshot(small.output) == before and len(small.images()) == 24
    assert build(small.input, small.output, rebuild=True).version == 2 and len(small.images()) == 25


def test_a_stored_graph_also_refuses_unknown_settings(small):
    request = make_request(small.input, small.output, {}, locked=True)
    kit.store_manifest(small, json.dumps(small.manifest | {"settings": small.manifest["settings"] | {"max_blur": 32}}))
    with pytest.raises(DatasetError, match="--max-blur"):
        in_memory.run_graph(request, Progress(), is_first=False)


def test_an_unknown_value_of_a_setting_asks_for_an_upgrade(small):
    kit.store_manifest(small, json.dumps(small.manifest | {"settings": small.manifest["settings"] | {"fit": "tile"}}))
    with pytest.raises(DatasetError, match=r"found 'tile'\. Upgrade"):
        small.open()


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
