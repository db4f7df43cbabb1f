"""Tables that can be parsed, and would still give a wrong dataset."""

import kit
import pytest
from labelled import draw, given, planned, write

from beam_pipeline import BuildError
from beam_pipeline.sources.tables import checks

WHOLE = "id,set,label\n1,train,catfish\n2,test,dog\n3,test,catfish"


@pytest.fixture
def root(tmp_path):
    return draw(tmp_path, "1.jpg 2.jpg 3.jpg")


def read(root, text, **column):
    found = planned(root, table=kit.put(root, "a.csv", text.encode()), column=column)
    return {path: (sample.split, *sample.targets[:2]) for path, sample in found.items() if sample.is_image}


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1), (1, 2, 0)])
def test_no_cut_through_the_last_row_is_believed(root, order):
    text = "\n".join(",".join(line.split(",")[at] for at in order) for line in WHOLE.splitlines())
    whole = read(root, text + "\n", label="label", split="set")
    assert read(root, text, label="label", split="set") == whole and whole["3.jpg"] == ("test", "catfish", ())
    for end in range(text.rindex("\n") + 2, len(text) - (order[-1] == 0)):
        with pytest.raises(BuildError, match=r"line 4 of 'a.csv', the last row .* cut off"):
            read(root, text[:end], label="label", split="set")


@pytest.mark.parametrize("last", ["3,test,emu", "3,test,cat\n", "3,tes,dog", "9,test,emu\n,,\n  "])
def test_a_whole_last_row_needs_no_line_end(root, last):
    assert "2.jpg" in read(root, WHOLE.rpartition("\n")[0] + f"\n{last}", label="label", split="set")


def test_a_last_class_may_be_in_another_table_and_a_last_tag_may_not_be_cut(root):
    tables = [write(root, "a.csv", "id,label", "1,cat"), kit.put(root, "b.csv", b"id,label\n2,catfish\n3,cat")]
    assert given(root, table=tables, column="label=label")["3.jpg"] == "cat"
    with pytest.raises(BuildError, match="its tag 'ind' is in no other row but is the start of 'indoor'"):
        read(root, "id,tags\n1,cat|indoor\n2,dog|ind", tags="tags")
    for role, rows in (("group", "1,p22\n2,p2"), ("split", "1,train\n2,te")):
        with pytest.raises(BuildError, match=f"its {role} '..' is in no other row"):
            read(root, f"id,x\n{rows}", **{role: "x"})


def many(root, header, row, count=100):
    for number in range(count):
        kit.put(root, f"many/{number:03d}.png", (root / "1.jpg").read_bytes())
    return write(root, "many.csv", header, *(row(number) for number in range(count)))


@pytest.mark.parametrize("column", ["id", "file"])
def test_ids_are_no_classes_beside_a_column_that_is(root, column):
    def row(number):
        return f"{number:03d}.png,r{number},{number % 2},{('oak', 'elm')[number % 2]}"

    with pytest.raises(BuildError, match=f"no value twice in its column '{column}'.* 'kind' looks like classes: 'elm'"):
        planned(root, table=many(root, "file,id,camera,kind", row), column={"label": column})
    assert len(set(given(root, table=many(root, "file,id,camera,kind", row, 99), column="label=id").values())) == 99


@pytest.mark.parametrize(
    ("header", "rest"),
    [
        ("file,name", ""),
        ("file,name,part,width,score", ",{split},64{half},0.{half}"),
        ("file,identity,sex", ",s{half}"),
    ],
)
def test_faces_and_one_shot_sets_build(root, header, rest):
    def row(number):
        return f"{number:03d},p{number}" + rest.format(split=("train", "test")[number % 2], half=number % 2 + 1)

    assert len(set(given(root, table=many(root, header, row), column={"label": header.split(",")[1]}).values())) == 100


def test_names_are_no_ids(root):
    table = many(root, "file,name,sex", lambda at: f"{at:03d},{chr(65 + at // 10)}{chr(97 + at % 10)},{'fm'[at % 2]}")
    assert len(set(given(root, table=table, column="label=name").values())) == 100


def test_sentences_are_no_tags(root):
    rows = (f"{number}," + " ".join(f"w{number}x{word}" for word in range(100)) for number in range(2000))
    with pytest.raises(BuildError, match=f"line 502 .* over {checks.MOST_TAGS:,} different tags.*--column text="):
        planned(root, table=write(root, "a.csv", "id,words", *rows), column="tags=words")


@pytest.mark.parametrize("stray", ["haze, water", "clear primary, water", "haze water,", "haze; water"])
def test_a_stray_divider_among_spaces_is_named(root, stray):
    rows = ["id,tags", "1,haze primary", "2,clear primary water", f'3,"{stray}"', "4,clear primary"]
    with pytest.raises(BuildError, match=f"Spaces seem to divide the tags in 3 cells, but line 4 .* '{stray}'"):
        read(root, "\n".join(rows) + "\n", tags="tags")


def test_tags_with_spaces_stay_whole_once_every_cell_says_so(root):
    found = read(root, 'id,tags\n1,"red car,"\n2,"blue car,"\n3,"red bus, blue car"\n', tags="tags")
    assert [tags for _, _, tags in map(found.get, sorted(found))] == [
        ("red car",),
        ("blue car",),
        ("blue car", "red bus"),
    ]


@pytest.mark.parametrize("cell", ["NA", "nan", "None", "NULL", "N/A"])
def test_a_missing_value_is_no_split(root, cell):
    with pytest.raises(BuildError, match=f"line 3 of 'a.csv', the split is '{cell}'"):
        read(root, f"id,set\n1,train\n2,{cell}\n", split="set")


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        ("1 1.0 1.00", "1 1 1"),
        ("1.1 1.10 -2.0", "1.1 1.10 -2"),
        ("007 7 7,0", "007 7 7"),
        ("10 1,000 07.0", "10 1,000 07.0"),
    ],
)
def test_a_whole_number_is_one_class_and_one_group_however_it_was_saved(root, cells, classes):
    table = write(root, "a.csv", "id;x;y", *(f"{at}.jpg;{cell};{cell}" for at, cell in enumerate(cells.split(), 1)))
    for kind in ("label", "group"):
        found = given(root, kind, table=table, column=["label=x", "group=y"])
        assert [found[f"{at}.jpg"] for at in (1, 2, 3)] == classes.split()
