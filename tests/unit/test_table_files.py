"""Tables as people save them: each gives the clean result, or a message that names the cause."""

import csv
import io
import json

import kit
import labelled
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_pipeline import BuildError, UsageError
from beam_pipeline.targets import Targets

ROLES = {"label": "species", "tags": "tags", "values": "age", "text": "caption"}
CLEAN = 'id,species,tags,age,caption\n0007,None,"red,small",1234.5,"A cat, sitting"\n0008,NA,café au lait,2,Zoë\n'
EXPECTED = {
    "0007.jpg": Targets("None", ("red", "small"), (1234.5,), "A cat, sitting"),
    "0008.jpg": Targets("NA", ("café au lait",), (2.0,), "Zoë"),
}
SEMICOLONS = "id;species;tags;age;caption\n0007;None;red,small;1234,5;A cat, sitting\n0008;NA;café au lait;2;Zoë\n"
SAVED = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "powershell": ("#TYPE Row\n" + CLEAN).replace("\n", "\r\n").encode("utf-16"),
    "utf-16, big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "no-break spaces": CLEAN.replace(" ", "\xa0"),
    "no last line end": CLEAN.rstrip(),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "semicolons and a decimal comma": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1234,5", "1.234,5"),
    "thousands spaces": SEMICOLONS.replace("1234,5", "1\u202f234,5"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "a separator line": "sep=;\n" + SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "bars": SEMICOLONS.replace(";", "|"),
    "spaces after commas": CLEAN.replace(",", ", ").replace(",  ", ", "),
    "spaces around cells": SEMICOLONS.replace(";", " ; "),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n   \n"),
    "a title": "Species tags age caption\n\n" + CLEAN,
    "a title that is a column's name": "Species,,,,\nExported,2026-01-05,,,\n" + CLEAN,
    "headers in another case": CLEAN.replace("id,species,tags,age,caption", "ID,Species ,TAGS,Age,Caption"),
    "a separator at each end": CLEAN.replace("\n", ",\n"),
    "units and totals": CLEAN.replace("caption\n", "caption\n,,,years,\n") + "Total,,,about 1236,\n",
    "decomposed accents": CLEAN.replace("é", "e\u0301").replace("ë", "e\u0308"),
    "a row twice": CLEAN + CLEAN.partition("\n")[2],
    "printed lists": CLEAN.replace('"red,small"', "\"['red', 'small']\"").replace("café au lait", "['café au lait']"),
    "a very long cell": CLEAN.replace("caption\n", "caption,mask\n").replace("Zoë", "Zoë," + "1 " * 100_000),
}
REFUSED = {
    "windows-1252": (CLEAN.encode("cp1252"), r"not UTF-8, at line 3: .*caf\\xe9.*--text-encoding"),
    "the same, late": (
        (CLEAN.replace("é", "e") + "x,a,,,\r" * 200_000).replace("ë", "e").encode() + b"\xe9,a\n",
        "line 200004",
    ),
    "utf-16 with no mark": (
        CLEAN.replace("é", "e").replace("ë", "e").encode("utf-16-le"),
        "NUL byte at line 1.* UTF-16",
    ),
    "zeros after a crash": (CLEAN + "0009,ca\0\0\0\0\n", "NUL byte at line 4"),
    "a line without end": (CLEAN + "x" * (17 << 20), "over 16,777,216 characters in line 4"),
    "a row of a million cells": ("a,b;c\td|e " * 1_000_000, "no row that can be parsed"),
    "empty": (b"", "is empty"),
    "only a header": (CLEAN.partition("\n")[0], "has no rows"),
    "an unquoted comma": (CLEAN.replace('"A cat, sitting"', "A cat, sitting"), "line 2 .* has 6 cells"),
    "an open quote": (CLEAN.replace("Zoë", '"Zoë'), "cannot be parsed from line 3"),
    "a word for a number": (CLEAN.replace(",2,", ",#DIV/0!,"), "line 3 .* '#DIV/0!' in the column 'age' is not a"),
    "infinity": (CLEAN.replace(",2,", ",1e39,"), "too large"),
    "thousands or decimals": (CLEAN.replace(",2,", ',"2,000",'), "line 3 .* '2,000' .* as 2000 or as 2,0000"),
    "the same, with semicolons": (SEMICOLONS.replace(";2;", ";2.000;"), "'2.000' .* thousands"),
    "a wrong name": (CLEAN.replace("species", "specie"), "no column 'species'. It has 'id', 'specie', 'tags', 'age',"),
    "a name twice": (CLEAN.replace("id,", "age,"), "more than one column 'age': numbers 1 and 4"),
}


@pytest.fixture
def root(tmp_path):
    return labelled.draw(tmp_path, EXPECTED)


def targets(root, content, name="labels.csv", column=ROLES, **options):
    table = kit.put(root, name, content.encode() if isinstance(content, str) else content)
    found = labelled.planned(root, table=table, column=column, **options)
    return {path: sample.targets for path, sample in found.items() if sample.is_image}


@pytest.mark.parametrize("name", SAVED)
def test_as_saved(root, name):
    limit = csv.field_size_limit()
    assert targets(root, SAVED[name]) == EXPECTED and csv.field_size_limit() == limit


@pytest.mark.parametrize("name", REFUSED)
def test_refused_with_the_cause(root, name):
    with pytest.raises(BuildError, match=REFUSED[name][1]):
        targets(root, REFUSED[name][0])


def test_json_and_parquet_give_what_csv_gives(root):
    rows = [
        {"id": "0007", "species": "None", "tags": ["small", "red"], "age": 1234.5, "caption": "A cat, sitting"},
        {"caption": "Zoë", "id": "0008", "species": "NA", "tags": ["café au lait"], "age": 2},
    ]
    lines = "\ufeff" + "\r\n\r\n".join(json.dumps(row | {"objects": {"box": [[1]]}}) for row in rows)
    assert targets(root, lines, "labels.JSONL") == EXPECTED
    for indent, encoding in ((None, "utf-8"), (2, "utf-16")):
        assert targets(root, json.dumps(rows, indent=indent).encode(encoding), "labels.json") == EXPECTED
    pq.write_table(pa.Table.from_pylist([row | {"image": {"bytes": b"x"}} for row in rows]), root / "made.parquet")
    assert targets(root, (root / "made.parquet").read_bytes(), "labels.parquet") == EXPECTED


def test_the_encoding_is_named_and_a_byte_order_mark_overrules_it(root):
    for encoding in ("cp1252", "utf-8-sig", "utf-16"):
        assert targets(root, CLEAN.encode(encoding), text_encoding="Windows-1252") == EXPECTED
    with pytest.raises(BuildError, match=r"no byte order mark. Give --text-encoding utf-16-le"):
        targets(root, CLEAN.encode("utf-16-le"), text_encoding="utf-16")
    for name in ("ansi-ish", "zip", 1252):
        with pytest.raises(UsageError, match="--text-encoding takes a name such as"):
            targets(root, CLEAN, text_encoding=name)


def workbook(merged=None, hidden=(), **sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    if merged:
        sheet.merge_cells(merged)
    book.save(saved)
    return saved.getvalue()


def test_a_workbook_gives_what_csv_gives(root):
    header = [None, "ID", "Species", "tags", "age", "caption"]
    rows = [
        [None, "0007", "None", "red,small", 1234.5, "A cat, sitting"],
        [],
        [None, "0008", "NA", "café au lait", 2, "Zoë "],
    ]
    data = [["Species"], [], header, *rows]
    saved = workbook(hidden=["old"], notes=[["species", "a word"]], old=data, data=data)
    assert targets(root, saved, "labels.XLSX") == EXPECTED
    with pytest.raises(BuildError, match="more than one sheet with these columns: 'train', 'test'"):
        targets(root, workbook(train=data, test=data), "labels.xlsx")
    with pytest.raises(BuildError, match=r"row 6 of 'labels.xlsx', '#REF!' in the column 'age'"):
        targets(root, workbook(data=[*data[:-1], [None, "0008", "a", "b", "#REF!"]]), "labels.xlsx")


def test_a_workbooks_cells_become_the_text_that_it_shows(root):
    rows = [["0007", 3, 0.1 + 0.2, True], ["0008", None, 1e15, False]]
    found = targets(root, workbook("B1:B2", data=rows), "a.xlsx", {"label": 2, "text": 3, "tags": 4})
    assert found == {"0007.jpg": Targets("3", ("4",), (), "0.3"), "0008.jpg": Targets("3", (), (), "1" + "0" * 15)}


def test_a_workbook_with_a_far_cell_is_refused(root):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = book.active["XFD1048576"] = "id"
    book.save(saved)
    with pytest.raises(BuildError, match="cannot be read as a workbook: Cell limit"):
        targets(root, saved.getvalue(), "a.xlsx")


def test_typed_cells_become_the_text_that_was_meant(root):
    frame = pd.DataFrame({"file": ["0007", "0008"], "class": [3, None], "night": [True, False], "age": [None, 0.1]})
    frame.astype({"file": "category", "age": "float32"}).to_parquet(root / "made.parquet")
    column = {"label": "class", "tags": "night", "values": "age"}
    assert targets(root, (root / "made.parquet").read_bytes(), "labels.parquet", column) == {
        "0007.jpg": Targets("3", ("night",), (None,)),
        "0008.jpg": Targets(None, (), (0.1,)),
    }


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.json", '[{"id": "0007", "x": 1},\n{"id": "0008", "x": 1}', "not a JSON array of rows, at line 2"),
        pytest.param("a.json", '[{"x": "%s"}]' % ("x" * (17 << 20)), "characters in row 1, the limit", id="long"),
        ("a.json", '[["0007", 1]]', "Expecting an object"),
        ("a.json", '[{"id": "0007", "x": 1}]\n[{"id": "0008", "x": 1}]', "line 2: More follows"),
        ("a.json", '[{"id": "0007", "x": ["a", "b"]}]', "row 1 .* a list of 2"),
        ("a.json", '{\n"0007": 1\n}', "not JSON Lines at line 1 .* one array of objects"),
        ("a.jsonl", '{"id": "0007", "x": 1, "x": 2}', "the key 'x' has two values"),
        ("a.jsonl", '{"id": "0007", "x": 1}\n{"id": "0008",}', "not JSON Lines at line 2"),
        ("a.jsonl", '{"id": "0007", "x": ["a", "b"]}', "line 1 .* a list of 2"),
        ("a.jsonl", '{"id": "0007", "x": {"a": 1}}', "nested"),
        ("a.jsonl", '{"id": "0007", "x": "a\\u0000"}', "holds a NUL"),
        ("a.jsonl", '{"id": "0007", "x": "\\ud83d"}', "surrogate"),
        ("a.jsonl", '{"id": "0007", "y": 1}', "no column 'x'. It has 'id', 'y'"),
        ("a.parquet", "id,x\n0007,1\n", "cannot be read as Parquet"),
        ("a.xlsx", "PK", "cannot be read as a workbook"),
        ("a.csv.gz", "x", "Save or unpack it as CSV"),
    ],
)
def test_other_formats_are_refused_with_the_cause(root, name, content, words):
    with pytest.raises(BuildError, match=words):
        targets(root, content, name, {"label": "x"})


@pytest.mark.parametrize("line", ["{}.jpg\t{}", "{}.jpg {}", "{};{};0,5", "{},{},a;b", "{}.jpg|{}|a, b"])
def test_a_table_with_no_header_keeps_its_first_row(root, line):
    found = targets(root, f"{line.format('0007', 'cat')}\n{line.format('0008', 'dog')}\n", "list.txt", {"label": 2})
    assert found == {"0007.jpg": Targets("cat"), "0008.jpg": Targets("dog")}


@pytest.mark.parametrize("content", ["0007.jpg a dog runs\n0008.jpg two birds\n", "0007.jpg,a,b\n0008.jpg,c\n"])
def test_a_ragged_table_with_no_header_is_not_cut_to_fit(root, content):
    with pytest.raises(BuildError, match=r"line 2 .* cells, and the table . columns.* by tabs"):
        targets(root, content, "list.txt", {"text": 2})


@pytest.mark.parametrize(
    "content",
    [
        "2\nBald Male Smiling \n0007.jpg  1 -1  1\n0008.jpg -1  1 -1\n",
        "2\nBald Male Smiling\n0007.jpg  1 -1  1 \n0008.jpg -1  1 -1 \n",
        '"Bald"\t"Male"\t"Smiling"\n"0007.jpg"\t1\t0\t1\n"0008.jpg"\t0\t1\t0\n',
    ],
)
def test_a_header_without_a_name_for_the_files(root, content):
    found = targets(root, content, "list_attr.txt", {"tags": "Male,Smiling"})
    assert (found["0007.jpg"].tags, found["0008.jpg"].tags) == (("Smiling",), ("Male",))


def test_names_of_two_words_are_not_taken_for_such_a_header(root):
    with pytest.raises(BuildError, match=r"line 2 .* has 3 cells.* give every column a name"):
        targets(root, "id species\n0007 Acer rubrum\n0008 Tilia cordata\n", "list.txt", {"label": "species"})


def test_an_empty_cell_between_spaces_shifts_no_other(root):
    with pytest.raises(BuildError, match=r"line 2 .* has 2 cells"):
        targets(root, "id species age\n0007  3\n0008 cat 4\n", "list.txt", {"label": "species"})


def test_a_title_is_no_header_and_a_name_may_hold_a_comma(root):
    content = 'Weight\nfile,"Weight, kg",age\n0007,1,2\n'
    with pytest.raises(BuildError, match=r"It has 'file', 'Weight, kg', 'age'.* in double quotes"):
        targets(root, content, column="values=Weight, kg")
    assert targets(root, content, column='values=age, "Weight, kg"')["0007.jpg"].values == (2, 1)


def test_two_stray_quotes_join_no_rows(root):
    found = targets(root, 'file\ttext\n0007.jpg\t"open\n0008.jpg\tof 5"\n', "a.tsv", {"text": "text"})
    assert (found["0007.jpg"].text, found["0008.jpg"].text) == ('"open', 'of 5"')


def test_tabs_with_and_without_quoting(root):
    for cell, text in (('"Hi," she said', '"Hi," she said'), ('"Say ""hi"""', 'Say "hi"'), ('"open', '"open')):
        found = targets(root, f"file\ttext\n0007.jpg\t{cell}\n0008.jpg\tx\n", "a.tsv", {"text": "text"})
        assert [each.text for _, each in sorted(found.items())] == [text, "x"]


def test_without_roles_the_columns_are_listed(root):
    with pytest.raises(BuildError, match=r"has the columns 'id', 'species', 'tags', 'age', 'caption'. Say what"):
        targets(root, "My birds\n" + SEMICOLONS, column=None)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("haze  primary", "water", [("haze", "primary"), ("water",)]),
        ("haze\u00a0primary", "water", [("haze", "primary"), ("water",)]),
        ("golden retriever", '"a,b"', [("golden retriever",), ("a", "b")]),
        ("golden retriever", "a; b c;", [("golden retriever",), ("a", "b c")]),
        ('"tench, Tinca|a"', "b|b", [("a", "tench, Tinca"), ("b",)]),
        ("16 0", "1", [("0", "16"), ("1",)]),
        ("['a b' 'c']", "[]", [("a b", "c"), ()]),
        ('"[a b, c]"', "{d}", [("a b", "c"), ("d",)]),
        ("\"('a', 'b')\"", "\"{'c, d'}\"", [("a", "b"), ("c, d",)]),
        ("\"[np.str_('a (b)'), np.str_('c')]\"", "[np.int64(3)]", [("a (b)", "c"), ("3",)]),
        ("[1 20]", '"[3, 4]"', [("1", "20"), ("3", "4")]),
        ("(old) car|[new] bus", "(other)", [("(old) car", "[new] bus"), ("(other)",)]),
        ("1", "0", [("tags",), ()]),
    ],
)
def test_tags_in_one_cell(root, first, second, expected):
    found = targets(root, f"id,tags\n0007,{first}\n0008,{second}\n", column={"tags": "tags"})
    assert [each.tags for _, each in sorted(found.items())] == expected


@pytest.mark.parametrize(
    ("rows", "words"),
    [("0007,NA\n0008,1\n9,0", "line 2 .* 'NA' in the tag column"), ('0007,"[0, 1, 0]"', "line 2 .* a row of marks")],
)
def test_marks_do_not_become_tags(root, rows, words):
    with pytest.raises(BuildError, match=words):
        targets(root, f"id,tags\n{rows}\n", column={"tags": "tags"})


def test_only_a_late_row_shows_the_divider(root):
    rows = "".join(f"gone{number},golden retriever\n" for number in range(5000))
    found = targets(root, f"id,tags\n0007,golden retriever\n{rows}0008,a|b\n", column={"tags": "tags"})
    assert found["0007.jpg"].tags == ("golden retriever",)


def test_tags_in_columns(root):
    def tags(*cells):
        found = targets(root, "id,a,b\n0007,{},{}\n0008,{},{}\n".format(*cells), column={"tags": "A,B"})
        return [each.tags for _, each in sorted(found.items())]

    assert tags("1.0", "", "0.0", "TRUE") == tags(1, -1, -1, 1) == tags("yes", "no", "", "x") == [("A",), ("B",)]
    for absent in (0, ""):
        with pytest.raises(BuildError, match=r"line 3 .* 'A' has -1 as well as 0 or empty"):
            tags(absent, 1, -1, 1)
    with pytest.raises(BuildError, match=r"line 2 .* '2' in the tag column 'B' is neither"):
        tags(0, 2, 1, 1)


@pytest.mark.parametrize(
    ("separator", "cells", "expected"),
    [
        (",", ["1.234", "NA"], [1.234, None]),
        (";", ["1,234", "n/a"], [1.234, None]),
        (";", ["1.234", "0.125"], [1.234, 0.125]),
        ("\t", ["1,234", "-1,5e3"], [1.234, -1500]),
        (";", ["1.234.567", "\u22122"], [1234567, -2]),
    ],
)
def test_numbers(root, separator, cells, expected):
    content = "id|x\n0007|{}\n0008|{}\n".replace("|", separator).format(*cells)
    assert [each.values[0] for _, each in sorted(targets(root, content, column={"values": "x"}).items())] == expected
