"""A dataset follows its table and captions from one version to the next."""

import shutil
from collections import Counter, defaultdict

import kit
import pytest
from in_memory import build, build_in_tiny_blocks
from labelled import draw, read_back, scans, write, write_scans

from beam_pipeline import BuildError

HEADER = "id,species,tags,age,caption,set"
ROWS = ["1,dog,red|wet,1.5,One,train", "2,emu,red,2,Two,train", "3,dog,,3,Three,val", "4,emu,wet,4,Four,val"]
COLUMNS = {"label": "species", "tags": "tags", "values": "age", "text": "caption", "split": "set"}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    built = kit.Built(draw(folder / "images", [f"all/{number}.jpg" for number in range(1, 7)]), folder / "dataset")
    kit.put(built.input, "all/7.jpg", b"")
    build(built.input, built.output, table=write(built.input, "labels.csv", HEADER, *ROWS), column=COLUMNS, buckets=1)
    return built


@pytest.fixture
def built(original, tmp_path):
    return original.copied_to(tmp_path)


def update(built, **options):
    """Returns the images that were decoded."""
    with kit.recording_decodes() as decoded:
        assert build(built.input, built.output, **options).published
    return decoded


def test_edited_cells_are_published_without_decoding_and_ids_stay(built, capsys):
    before, pixels = read_back(built), {path: record["image/encoded"] for path, record in built.records.items()}
    rows = ["1,ant,blue|red,,,train", ROWS[1], "3,dog,,3,Three,test", "4,emu,,4,Four,val", "5,dog,,5,Five,val"]
    write(built.input, "labels.csv", HEADER, *rows)
    assert update(built) == ["all/5.jpg"]
    assert (built.open().classes, built.open().tags) == (["dog", "emu", "ant"], ["red", "wet", "blue"])
    assert read_back(built) == before | {
        "all/1.jpg": {"label": "ant", "tags": {"blue", "red"}, "values": [None], "text": ""},
        "all/3.jpg": before["all/3.jpg"] | {"split": "test"},
        "all/4.jpg": before["all/4.jpg"] | {"tags": set()},
        "all/5.jpg": {"split": "val", "label": "dog", "tags": set(), "values": [5], "text": "Five"},
    }
    assert built.manifest["changes"] == {"added": 1, "changed": 3, "removed": 0}
    assert pixels.items() < {path: record["image/encoded"] for path, record in built.records.items()}.items()
    assert "image/text" not in built.records["all/1.jpg"] and kit.cli(capsys, "verify", built.output)[0] == 0
    assert built.open(version=1).tags == ["red", "wet"] and not build(built.input, built.output).published


def test_a_table_outside_the_input_is_followed_and_a_missing_one_stops_the_run(built, tmp_path):
    table = shutil.move(built.input / "labels.csv", tmp_path / "moved.csv")
    with pytest.raises(BuildError, match=r"labels.csv' does not exist"):
        build(built.input, built.output)
    assert update(built, table=table) == [] and built.manifest["changes"]["changed"] == 0
    write(tmp_path, "moved.csv", HEADER, *ROWS[:3], "9,dog,,,,")
    assert update(built) == [] and built.manifest["changes"] == {"added": 0, "changed": 0, "removed": 1}
    assert (built.rows["all/4.jpg"]["reason"], built.rows[f"{table}:5"]["detail"]) == ("unlisted", "9")


def test_a_cut_table_and_a_row_for_a_bad_file_are_refused(built):
    write(built.input, "labels.csv", HEADER, ROWS[0])
    with pytest.raises(BuildError, match=r"3 of the dataset's 4 images .* no row in a table.*--allow-removals"):
        build(built.input, built.output)
    write(built.input, "labels.csv", HEADER, *ROWS, "7,dog,,,,")
    with pytest.raises(BuildError, match=r"1 empty .*'all/7.jpg'"):
        build(built.input, built.output)
    assert built.manifest["version"] == 1


def test_another_column_does_not_take_over_the_matching(built):
    write(built.input, "labels.csv", f"no,{HEADER}", *(f"{4 - at},x{row}" for at, row in enumerate(ROWS)))
    with pytest.raises(BuildError, match=r"names none of the images. Its column 'id' has 'x1'"):
        build(built.input, built.output)


def test_a_dropped_copy_returns_when_the_kept_one_loses_its_row(tmp_path):
    built = kit.Built(draw(tmp_path / "in", "a.png c.png d.png"), tmp_path / "out")
    shutil.copy(built.input / "a.png", built.input / "b.png")
    for names, kept in (("abcd", "acd"), ("bcd", "bcd")):
        table = write(built.input, "labels.csv", "id,label", *(f"{name},x" for name in names))
        build(built.input, built.output, table=table, column="label=label", drop_duplicates=True, normalize="unit")
        assert sorted(built.records) == [f"{name}.png" for name in kept]


def test_the_divider_outlasts_the_last_cell_that_showed_it(built):
    write(built.input, "labels.csv", HEADER, "1,dog,golden retriever,1.5,One,train", *ROWS[1:])
    update(built)
    assert read_back(built)["all/1.jpg"]["tags"] == {"golden retriever"}


def test_captions_can_be_added_to_a_dataset_and_edited(small):
    for path in small.rows:
        write(small.input, path.rpartition(".")[0] + ".txt", path)
    assert update(small, captions=True) == []
    assert all(targets["text"] == path for path, targets in read_back(small).items())

    write(small.input, "cat/000.txt", "edited")
    (small.input / "cat/001.txt").unlink()
    with kit.recording_reads(small.input) as opened:
        assert update(small) == [] and opened == {"cat/000.txt"}
    texts = {path: targets["text"] for path, targets in read_back(small).items() if targets["text"] != path}
    assert texts == {"cat/000.png": "edited", "cat/001.jpg": ""} and small.manifest["changes"]["changed"] == 2


def test_a_newly_excluded_class_is_a_removal(small):
    splits = {path: row["split"] for path, row in small.rows.items()}
    with pytest.raises(BuildError, match=r"13 of the dataset's 24 images .* or are excluded"):
        build(small.input, small.output, exclude=["cat", "dog/000.png"])
    assert update(small, exclude="cat") == []
    assert (small.manifest["changes"]["removed"], small.manifest["classes"]) == (12, ["cat", "dog"])
    assert not build(small.input, small.output).published
    assert len(update(small, exclude=[])) == 12 and {path: row["split"] for path, row in small.rows.items()} == splits


def splits_by_group(built):
    found = defaultdict(set)
    for row in built.rows.values():
        if row["status"] == "written":
            found[row["group"]].add(row["split"])
    assert all(len(splits) == 1 for splits in found.values()), found
    return {group: splits.pop() for group, splits in found.items()}


def test_no_patient_is_ever_in_two_splits_whatever_the_block_sizes(tmp_path):
    normal, tiny = (kit.Built(tmp_path / "in", tmp_path / name) for name in ("normal", "tiny"))
    options = {"table": normal.input / "scans.csv", "column": ["label=finding", "group=patient"], "captions": True}
    options |= {"split": "train=0.5,val=0.5", "buckets": 2}

    def build_both(rows):
        write_scans(normal.input, rows)
        write(normal.input, "scans/scan2-0.txt", str(len(rows)))
        decoded = update(normal, **options)
        build_in_tiny_blocks(tiny, **options)
        assert tiny.shard_bytes == normal.shard_bytes and tiny.rows == normal.rows
        return decoded

    build_both(rows := scans(range(12)))
    first = splits_by_group(normal)
    assert Counter(first.values()) == {"train": 6, "val": 6}

    other = next(group for group, split in sorted(first.items()) if split != first["p0"] and group != "p1")
    rows = [(file, finding, other if who == "p0" else who) for file, finding, who in rows if who != "p1"]
    for path in normal.input.glob("scans/scan1-*"):  # all its files are replaced
        path.unlink()
    shutil.copy(normal.input / "scans/scan0-0.png", normal.input / "scans/scan20-0.png")
    added = scans(range(1, 12), each=1, first=5) + scans(range(20, 24))
    assert sorted(build_both(rows + added)) == sorted(f"scans/{file}" for file, *_ in added)
    del first["p0"]
    assert splits_by_group(normal).items() > first.items()
    assert normal.manifest["changes"] == {"added": 23, "changed": 4, "removed": 3}
