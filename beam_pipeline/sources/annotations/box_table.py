"""A table with a row for each box, such as filename,class,xmin,ymin,xmax,ymax."""

import math
import posixpath
import re
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from beam_pipeline.format.samples import ListingHashes
from beam_pipeline.options.limits import Shape
from beam_pipeline.options.split_names import SPLIT_SPELLINGS
from beam_pipeline.sources.annotations import conventions
from beam_pipeline.sources.annotations.conventions import StatedBox
from beam_pipeline.sources.annotations.headings import Headings, open_with
from beam_pipeline.sources.annotations.objects import Drawing, class_name, stated_size
from beam_pipeline.sources.annotations.source import Annotation, AnnotationSource, Survey
from beam_pipeline.sources.names import comparable, plain_label, stem, words_in
from beam_pipeline.sources.tables.files import TableFile
from beam_pipeline.sources.tables.grid import Grid
from beam_pipeline.sources.tables.numbers import BadCell, NumberColumn, is_missing, is_number
from beam_pipeline.sources.tables.table import open_grid
from beam_pipeline.targets.boxes import UNNAMED_CLASS
from beam_pipeline.text import quoted, some

_Form = Literal["corners", "size", "centre", "one cell"]


def _of_a_box(*columns: str) -> tuple[tuple[str, ...], ...]:
    return tuple(
        tuple(f"{it}{name}" for it in ("bbox_", "box_", "roi_", "") for name in names.split()) for names in columns
    )


_FORMS: list[tuple[_Form, tuple[tuple[str, ...], ...]]] = [
    (
        "corners",
        _of_a_box("x_min min_x left xtl", "y_min min_y top ytl", "x_max max_x right xbr", "y_max max_y bottom ybr"),
    ),
    ("corners", _of_a_box("x1", "y1", "x2", "y2")),
    ("corners", _of_a_box("x0", "y0", "x1", "y1")),
    (
        "centre",
        _of_a_box("x_center center_x x_centre cx xc", "y_center center_y y_centre cy yc", "w width", "h height"),
    ),
    ("size", _of_a_box("x x_min left x1 x0", "y y_min top y1 y0", "w width", "h height")),
    ("one cell", (("bbox", "box"),)),
]
_FILE = (
    *"filename filenames file image_name image_names image_path image".split(),
    *"img_name img_path img file_path path image_id id frame name".split(),
)
_CLASS = (
    *"class classes class_name label_name label labels category_name category".split(),
    *"name class_id category_id label_id species tag type".split(),
)
_SIZE = ("image_height", "img_height", "img_h", "height"), ("image_width", "img_width", "img_w", "width")
_SPLIT, _CROWD = ("split", "subset", "set"), ("is_crowd", "is_group_of")
_WITHOUT_HEADER = "1", "2", "3", "4", "5", "6"  # a path, two corners and a class, as Keras RetinaNet has it


class _Columns(NamedTuple):
    form: _Form
    box: list[int]
    file: int
    name: int | None = None
    height: int | None = None
    width: int | None = None
    split: int | None = None
    crowd: int | None = None


@dataclass(slots=True)
class _Rows:
    """Those of one image."""

    line: int
    size: Shape | None
    split: str | None
    names: list[str] = field(default_factory=list)
    numbers: "array[float]" = field(default_factory=lambda: array("d"))
    crowd: list[int] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)

    def boxes(self) -> Iterator[tuple[float, float, float, float]]:
        return zip(self.numbers[::4], self.numbers[1::4], self.numbers[2::4], self.numbers[3::4], strict=True)

    def has_the_size_of_a_box(self) -> bool:
        """For corners. The columns width and height may be those of each box, and not of its image."""
        x0, y0, x1, y1 = next(self.boxes(), (0, 0, 0, 0))
        return bool(self.size and max(x0, y0) > 1 and math.dist(self.size, (y1 - y0, x1 - x0)) <= 2)


@dataclass(frozen=True)
class BoxTable(AnnotationSource):
    file: TableFile

    format = "table"
    title = "table of boxes"
    pairing_rule = "A row's file name must be the end of an image's path, or end with that path"
    pairs_by = "path"

    def hashes(self) -> ListingHashes:
        return self.file.hashes

    def survey(self) -> Survey:
        grid, columns, images = self._read()
        others = [name for at, name in enumerate(grid.columns) if name and at not in (*columns.box, *columns[2:])]
        warning = (
            f"All boxes of {quoted(self.name)} have the class {UNNAMED_CLASS!r}. If one of its other columns holds "
            f"their classes, name it class: {some(others, 8)}."
        )
        warnings, in_shares = (warning,) * bool(others and columns.name is None), self._in_shares(grid, columns, images)
        return Survey(self.hashes(), ("boxes",), split=self.named_split, warnings=warnings, in_shares=in_shares)

    def annotations(self) -> Iterator[Annotation]:
        grid, columns, images = self._read()
        in_shares = self._in_shares(grid, columns, images)
        for (name, _), rows in images.items():
            corners = [number for box in rows.boxes() for number in _corners(columns.form, *box)]
            drawing = Drawing(rows.names, corners, rows.crowd, size=rows.size, lines=rows.lines, in_shares=in_shares)
            yield Annotation(self.number, f"line {rows.line}", name, rows.split or self.named_split, drawing=drawing)

    def _opened(self) -> tuple[Grid, _Columns]:
        grid = open_with(self.file, _FILE, _CLASS, *(spellings for _, form in _FORMS for spellings in form))
        headings = Headings(grid.columns)
        form, box = next(((name, at) for name, form in _FORMS if (at := headings.find_all(form))), (None, []))
        if form and (file := headings.find(_FILE)) is not None:
            sizes: Sequence[int | None] = headings.find_all(_SIZE, but=box) or (None, None)
            others = _class_column(headings, grid.columns, file), *sizes, headings.find(_SPLIT), headings.find(_CROWD)
            return grid, _Columns(form, box, file, *others)
        bare = open_grid(self.file, _WITHOUT_HEADER)
        if bare.columns == _WITHOUT_HEADER and (first := next((it for it in bare.lines(range(5)) if any(it[1])), None)):
            path, *numbers = map(str, first[1])
            if stem(path) != path and all(is_number(cell) or not cell for cell in numbers):
                return bare, _Columns("corners", [1, 2, 3, 4], 0, 5)
        raise self.refusal(
            f"has the columns {grid.listed_columns()}. It needs filename, class, and either xmin, ymin, xmax and ymax, "
            "or x, y, width and height. For labels of whole images, use --table."
        )

    def _read(self) -> tuple[Grid, _Columns, dict[tuple[str, str | None], _Rows]]:
        grid, columns = self._opened()
        wanted = [*columns.box, *(at for at in columns[2:] if at is not None)]
        numbers = {at: NumberColumn(grid.columns[at], grid.decimal_mark) for at in wanted}
        images: dict[tuple[str, str | None], _Rows] = {}
        for line, cells, fault in grid.lines(wanted):
            row = {at: it if isinstance(it, str) else " ".join(it) for at, it in zip(wanted, cells, strict=True)}
            try:
                if any(cells):
                    _add_row(images, row, line, fault, columns, numbers)
            except BadCell as bad:
                raise self.refusal(f"has a fault at line {line}: {bad}.") from None
        if doubt := next(filter(None, (numbers[at].doubt() for at in columns.box)), None):
            raise self.refusal(f"has a doubtful number at line {doubt[0]}: {doubt[1]}.")
        if columns.form == "corners" and any(rows.has_the_size_of_a_box() for rows in images.values()):
            for rows in images.values():
                rows.size = None
        return grid, columns, images

    def _in_shares(self, grid: Grid, columns: _Columns, images: dict[tuple[str, str | None], _Rows]) -> bool:
        """Refuses numbers that are not what their columns' names say."""

        def boxes() -> Iterator[StatedBox]:
            return (StatedBox(box, rows.size) for rows in images.values() for box in rows.boxes())

        in_shares, advice = conventions.are_shares(boxes), "Name the columns for what they hold."
        form, first_heading = columns.form, grid.columns[columns.box[0]].lower()
        if form == "corners" and conventions.are_sizes(boxes, in_shares):
            raise self.refusal(f"has columns for two corners, and they seem to hold x, y, width and height. {advice}")
        if form in ("size", "one cell") and (other := conventions.other_than_sizes(boxes, in_shares)):
            raise self.refusal(f"should have x, y, width and height, and its numbers seem to be {other}. {advice}")
        if in_shares and first_heading == "x" and conventions.could_be_centres(boxes, in_shares):
            raise self.refusal(
                "has x and y from 0 to 1, which may be a box's centre, as in YOLO, or its corner. "
                "Name them x_center and y_center, or xmin and ymin."
            )
        if form == "one cell" and any(boxes()) and conventions.could_be_corners(boxes, in_shares):
            raise self.refusal(
                "has each box in one cell, which may be two corners, or x, y, width and height. "
                "Give each number a column: xmin, ymin, xmax and ymax, or x, y, width and height."
            )
        return in_shares


def _class_column(headings: Headings, columns: Sequence[str], file: int) -> int | None:
    """Failing the usual names, the only one such as cell_type or object_class."""
    alike = [
        at for at, name in enumerate(columns) if at != file and words_in(name) & {"class", "label", "category", "type"}
    ]
    usual = headings.find(_CLASS, but=[file])
    return alike[0] if usual is None and len(alike) == 1 else usual


def _add_row(
    images: dict[tuple[str, str | None], _Rows],
    row: dict[int, str],
    line: int,
    fault: str | None,
    columns: _Columns,
    numbers: dict[int, NumberColumn],
) -> None:
    """A row without numbers names an image that has no object."""

    def cell(at: int | None) -> str:
        return "" if at is None else row[at]

    if fault or not row[columns.file]:
        raise BadCell(fault or "it names no image")
    if columns.form == "one cell":
        found = [word for word in re.split(r"[][(),;\s]+", row[columns.box[0]]) if not is_missing(word)]
        box = [float(word) if is_number(word) else None for word in found]
    else:
        box = [numbers[at].read(row[at], line) for at in columns.box]
    height, width = (None if at is None else numbers[at].read(row[at], line) for at in (columns.height, columns.width))
    if (word := cell(columns.split).lower()) and word not in SPLIT_SPELLINGS:
        raise BadCell(f"{quoted(word)} is no split, such as train, val or test")
    path, split = posixpath.normpath(comparable(plain_label(row[columns.file]))), SPLIT_SPELLINGS.get(word)
    rows = images.setdefault((path, split), _Rows(line, stated_size(height, width), split))
    if not (known := [number for number in box if number is not None]):
        return
    if len(known) != 4 or len(box) != 4:
        raise BadCell(f"its box has {len(known)} numbers, in place of 4")
    if columns.name is not None and not row[columns.name]:
        raise BadCell("its box has no class")
    if plain_label(cell(columns.crowd)).lower() in ("1", "true"):
        rows.crowd.append(len(rows.names))
    rows.names.append(class_name(plain_label(cell(columns.name))) or UNNAMED_CLASS)
    rows.numbers.extend(known)
    rows.lines.append(line)


def _corners(form: _Form, x: float, y: float, third: float, fourth: float) -> tuple[float, ...]:
    if form == "centre":
        return x - third / 2, y - fourth / 2, x + third / 2, y + fourth / 2
    return (x, y, third, fourth) if form == "corners" else (x, y, x + third, y + fourth)
