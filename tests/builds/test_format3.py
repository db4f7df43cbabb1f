"""A dataset of format 3, and what it changes for those of format 2."""

import annotated
import kit
import pytest
from in_memory import build
from labelled import draw

# Its splits are x_train/x_train/ and x_test/, and --split made val. cat/0.png, which was in val, has left the input.
FIXTURE = kit.Built(kit.ROOT / "tests/fixtures/format3/images", kit.ROOT / "tests/fixtures/format3/dataset")
# Release c591e75 took its split folders for classes, and its backup and its masks for images, and passed a zip over.
MISREAD = kit.Built(
    kit.ROOT / "tests/fixtures/format2_misread/images", kit.ROOT / "tests/fixtures/format2_misread/dataset"
)


def test_it_opens_whole(capsys):
    data = FIXTURE.open()
    assert (FIXTURE.manifest["format"], data.classes, data.splits) == (3, ["cat", "dog"], ["train", "val", "test"])
    assert FIXTURE.images_of_both_readers().keys() == {
        str(path.relative_to(FIXTURE.input)) for path in FIXTURE.input.rglob("?.png")
    }
    assert kit.cli(capsys, "verify", FIXTURE.output)[0] == 0


def test_it_can_be_updated(tmp_path):
    built = FIXTURE.copied_to(tmp_path)
    draw(built.input, [back := "x_train/x_train/cat/0.png"])
    with kit.recording_decodes() as decoded:
        assert build(built.input, built.output).version == 3
    assert decoded == [back] and (built.rows[back]["split"], built.rows[back]["label"]) == ("val", "cat")


def test_an_older_dataset_keeps_its_reading_and_says_so_until_it_is_rebuilt(tmp_path):
    built = MISREAD.copied_to(tmp_path)
    with kit.recording_decodes() as decoded:
        assert build(built.input, built.output).published
    assert not decoded and built.shard_bytes == MISREAD.shard_bytes and built.manifest["format"] == 3
    draw(built.input, "test_set/cat/9.png")
    build(built.input, built.output)
    assert built.records.keys() == {*MISREAD.records, "test_set/cat/9.png"}
    assert built.manifest["class_counts"] == {"train": [5, 9]}
    warnings = [warning for warning in built.manifest["warnings"] if "--rebuild" in warning]
    for words in ("'test_set/cat' name splits", "0.png~", "'more.zip'", "0_mask.png"):
        assert sum(words in warning for warning in warnings) == 1, words

    assert built.rows["more.zip"]["reason"] == "archive"

    (built.input / "more.zip").rename(built.input / "training_set/more.zip")
    build(built.input, built.output)
    assert len(built.records) == 14
    build(built.input, built.output, rebuild=True)
    assert (built.manifest["classes"], built.manifest["class_counts"]) == (
        ["cat", "dog", "emu"],
        {"train": [2, 2, 1], "test": [2, 1, 0]},
    )
    assert not any("keeps the reading" in warning for warning in built.manifest["warnings"])


@pytest.mark.parametrize("name", ["format1", "format2_labels", "format2_annotations"])
def test_datasets_of_both_releases_update_with_nothing_encoded_again(tmp_path, name):
    fixture = kit.Built(kit.ROOT / f"tests/fixtures/{name}/images", kit.ROOT / f"tests/fixtures/{name}/dataset")
    built = fixture.copied_to(tmp_path)
    with kit.recording_decodes() as decoded:
        build(built.input, built.output)
    assert not decoded and not any("keeps the reading" in warning for warning in built.manifest["warnings"])
    if name == "format2_annotations":  # its masks have new times, and are compressed in another way now
        annotated.assert_as_drawn(built, annotated.scenes(4))
        assert [it["image/encoded"] for it in built.records.values()] == [
            it["image/encoded"] for it in fixture.records.values()
        ]
    else:
        assert built.shard_bytes == fixture.shard_bytes
