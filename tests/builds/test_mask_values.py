"""Which class each pixel of a mask gets, in a first build and in updates."""

import io
import json

import annotated
import kit
import masking
import numpy as np
import pytest
from in_memory import build
from masking import BLACK, BLUE, GREEN, RED, VOID, WHITE, as_png, blurred, coloured, grey, indexed, shapes
from PIL import Image

from beam_pipeline import BuildError, UsageError
from beam_pipeline.filesystems import open_folder
from beam_pipeline.plan import preview

ONE, TWO, BLANK = shapes(1), shapes(1, 2), shapes()
VOC = {1: RED, 2: GREEN, 15: (192, 128, 128), 255: VOID}
STRIPES = np.arange(64 * 48).reshape(48, 64) // 20
NOISE = np.random.default_rng(0).integers(0, 256, (48, 64))


@pytest.fixture
def built(tmp_path):
    return kit.Built(tmp_path / "in", tmp_path / "out")


def stored(built):
    rows = annotated.read_back(built)
    return [rows[f"images/{number}.jpg"]["segmentation"] for number in range(len(rows))]


def assert_stored(built, expected, wrong=0):
    for found, own in zip(stored(built), expected, strict=True):
        assert set(np.unique(found)) == set(np.unique(own)) and (found != own).sum() <= wrong


def table(built, text):
    return {"mask_classes": annotated.put_text(built.input.parent, "classes.csv", text)}


def turned(values):
    (exif := Image.Exif())[0x0112] = 6
    return grey(np.rot90(values), exif=exif)


def with_pixel(values, value):
    (values := values.copy())[1, 1] = value
    return values


def on_transparent(colour):
    return coloured(ONE, [(90, 90, 90, 0), (*colour, 255)])


EXACT = {  # the files, and what they become
    "formats": (
        [grey(TWO), *(grey(TWO, it) for it in ("TIFF", "BMP", "GIF", "PPM")), turned(TWO)],
        [TWO] * 6,
    ),
    "deep": ([grey(TWO, "TIFF", it) for it in (np.uint16, np.int32, np.float32)], [TWO] * 3),
    "grey in rgb": ([coloured(TWO, [(n, n, n) for n in range(3)]), grey(ONE)], [TWO, ONE]),
    "voc": ([indexed(shapes(15, 255), VOC), indexed(TWO, VOC)], [shapes(15, 255), TWO]),
    "voc with grey files": ([indexed(shapes(15, 255), VOC), grey(shapes(7, 255))], [shapes(15, 255), shapes(7, 255)]),
    "voc with rgb files": (
        [indexed(shapes(15, 255), VOC), coloured(TWO, [BLACK, VOC[15], VOID]), coloured(ONE, [BLACK, GREEN])],
        [shapes(15, 255), shapes(15, 255), shapes(2)],
    ),
    "voc in rgb": ([coloured(TWO, [BLACK, VOC[15], VOID])], [shapes(15, 255)]),
    "palette with grey in rgb": ([indexed(TWO, VOC), coloured(TWO, [(n, n, n) for n in range(3)])], [TWO, TWO]),
    "two indices of one colour": ([indexed(TWO, {1: RED, 2: RED, 3: BLUE})], [TWO]),
    "own palettes": (
        [indexed(1 - ONE, [RED, BLACK]), indexed(TWO, [BLACK, GREEN, RED]), indexed(BLANK, [BLACK])],
        [shapes(2), TWO, BLANK],
    ),
    "own palettes of one object": ([indexed(ONE, [BLACK, RED]), indexed(ONE, [BLACK, GREEN])], [shapes(2), ONE]),
    "own palettes of greys": (
        [indexed(1 - ONE, [(2, 2, 2), BLACK]), indexed(ONE, [BLACK, (1, 1, 1)]), grey(TWO)],
        [shapes(2), ONE, TWO],
    ),
    "own palette and a blank grey file": ([indexed(1 - ONE, [RED, BLACK]), grey(BLANK)], [ONE, BLANK]),
    "colours": (
        [coloured(TWO, [BLACK, GREEN, RED]), indexed(ONE, [BLACK, RED]), indexed(ONE, [BLACK, GREEN])],
        [TWO, shapes(2), ONE],
    ),
    "0 and 255": ([grey(255 * ONE), grey(BLANK), grey(BLANK + 255)], [ONE, BLANK, BLANK + 1]),
    "0 and 255 in any form": (
        [
            grey(255 * ONE),
            grey(ONE, dtype=bool),
            grey(65535 * ONE, dtype=np.uint16),
            coloured(ONE, [BLACK, WHITE]),
            indexed(1 - ONE, [WHITE, BLACK]),
            on_transparent(WHITE),
            on_transparent(BLACK),
        ],
        [ONE] * 7,
    ),
    "0 and 255 with a palette": ([indexed(255 * ONE, {255: RED})], [ONE]),
    "web palette": ([kit.encoded(Image.open(io.BytesIO(coloured(ONE, [BLACK, WHITE]))).convert("P"), "PNG")], [ONE]),
    "one bit among indices": ([grey(ONE, dtype=bool), grey(TWO)], [ONE, TWO]),
    "255 beside classes": ([grey(255 * ONE), grey(shapes(1, 255))], [255 * ONE, shapes(1, 255)]),
    "a stray 254": ([grey(255 * ONE), grey(with_pixel(255 * ONE, 254))], [ONE, with_pixel(ONE, 1)]),
    "rounded": ([grey(255 * ONE), grey(254 * ONE), grey(3 + 250 * ONE, "GIF")], [ONE] * 3),
    "classes beside 250": ([grey(shapes(1, 250))], [shapes(1, 250)]),
    "a stray 1": ([grey(255 * ONE), grey(with_pixel(255 * ONE, 1))], [ONE, ONE]),
    "a stray colour": (
        [coloured(ONE, [BLACK, RED])] * 3 + [coloured(with_pixel(ONE, 2), [BLACK, RED, GREEN])],
        [ONE] * 3 + [with_pixel(ONE, 255)],
    ),
    "overlays": ([coloured(ONE, [(9, 9, 9, 0), (*RED, 127)]), coloured(ONE, [(*BLACK, 0), (*RED, 0)])], [ONE, ONE]),
    "a class in four channels": ([coloured(TWO, [(n,) * 4 for n in range(3)])], [TWO]),
    "black paint in a palette": ([indexed(ONE, [BLACK, BLACK], transparency=0)], [ONE]),
    "voc with an own palette": (
        [indexed(shapes(15, 255), VOC), indexed(ONE, [BLACK, GREEN]), grey(shapes(15))],
        [shapes(15, 255), shapes(2), shapes(15)],
    ),
    "many classes": ([grey(STRIPES), grey(255 * ONE)], [STRIPES, 255 * ONE]),
    "every value": ([grey(NOISE)], [NOISE]),
    "spread levels": ([grey(100 * TWO)], [100 * TWO]),
}


@pytest.mark.parametrize("name", EXACT)
def test_a_class_has_one_value_in_every_file(name, built):
    files, expected = EXACT[name]
    options = masking.put(built.input, files)
    build(built.input, built.output, **options)
    assert_stored(built, expected)
    planned = preview(open_folder(built.input), options)
    assert all(planned[key] == built.manifest[key] for key in ("decided", "mask_classes", "mask_counts"))
    assert len(built.open().mask_classes) == 1 + max(np.max(it, where=it < 255, initial=0) for it in expected)


BINARY = grey(255 * ONE)
SOFT = {
    "blurred": blurred(BINARY),
    "feathered": blurred(BINARY, 3),
    "supersampled": kit.encoded(Image.fromarray((255 * ONE).astype(np.uint8)).resize((128, 96), 2).reduce(2), "PNG"),
    **{f"jpeg {it}": grey(255 * ONE, "JPEG", quality=it) for it in (30, 75, 95)},
    "jpeg in rgb": coloured(ONE, [BLACK, WHITE], "JPEG"),
    "jpeg saved as png": as_png(grey(255 * ONE, "JPEG", quality=90)),
    "nearly exact": as_png(grey(255 * ONE, "JPEG", quality=100)),
    "webp": grey(255 * ONE, "WEBP"),
    "blurred red": blurred(coloured(ONE, [BLACK, (255, 0, 0)])),
    "red jpeg": coloured(ONE, [BLACK, (255, 0, 0)], "JPEG", quality=90),
}


@pytest.mark.parametrize("name", SOFT)
def test_soft_edges_and_noise_are_cut_at_half(name, built):
    build(built.input, built.output, **masking.put(built.input, [SOFT[name], grey(BLANK)]))
    assert_stored(built, [ONE, BLANK], wrong=40)
    if (mask := Image.open(io.BytesIO(SOFT[name]))).mode == "L":
        np.testing.assert_array_equal(stored(built)[0], np.asarray(mask) >= 128)


LEVELS = "name,value\nsea,0\nsand,128\nrock,255\n"
COLOURS = "name,r,g,b\nsea,0,0,0\nsand,255,0,0\nrock,0,255,0\n"
BRIGHT = [BLACK, (255, 0, 0), (0, 255, 0)]
DOUBTFUL = {  # the files, the question, its answer, and how many pixels may then be wrong
    "levels": ([grey(shapes(128, 255))], "values are 0, 128, 255", LEVELS, 0),
    "levels in a jpeg": ([grey(shapes(128, 255), "JPEG", quality=90)], "blur them", LEVELS, 0),
    "blurred levels": ([blurred(grey(shapes(128, 255)), 0.6)], "blur them", LEVELS, 150),
    "colours in a jpeg": ([coloured(TWO, BRIGHT, "JPEG", quality=90)], "blur them", COLOURS, 60),
    "blurred colours": ([blurred(coloured(TWO, BRIGHT), 0.6)], "blur them", COLOURS, 20),
    "palettes for show": (
        [indexed(TWO, {1: RED, 2: GREEN, 9: WHITE}), indexed(TWO, {1: BLUE, 2: WHITE, 9: RED})],
        "whether their colours or their indices count",
        "name,value\nsea,0\nsand,1\nrock,2\n",
        0,
    ),
    "twelve levels": ([grey(shapes(*np.linspace(0, 255, 12).round().astype(int)[1:]))], "255 may be a class", None, 0),
    "enlarged soft edges": (
        [grey(np.asarray(Image.open(io.BytesIO(SOFT["blurred"])))[::3, ::2].repeat(3, 0).repeat(2, 1))],
        "blur them",
        None,
        0,
    ),
    "indices beside colours": (
        [grey(TWO), coloured(TWO, BRIGHT)],
        "as for an index",
        "name,value,colour\nsea,0,#000000\nsand,1,#ff0000\nrock,2,#00ff00",
        0,
    ),
    "white of 16 bits": (
        [grey(shapes(500, 65535), dtype=np.uint16)],
        "values are 0, 255, 500",
        "name,id\nsea,0\nsand,500\nrock,65535",
        0,
    ),
    "large values": (
        [grey(shapes(500, 7100), dtype=np.uint16)],
        "the value 500",
        "name,id\nsea,0\nsand,500\nrock,7100",
        0,
    ),
}


@pytest.mark.parametrize("name", DOUBTFUL)
def test_masks_that_do_not_tell_ask_for_a_table_which_then_works(name, built):
    files, question, answer, wrong = DOUBTFUL[name]
    options = masking.put(built.input, files)
    with pytest.raises(BuildError, match=f"(?=.*masks/0.png)(?=.*--mask-classes).*{question}"):
        build(built.input, built.output, **options)
    if answer:
        build(built.input, built.output, **options, **table(built, answer))
        assert_stored(built, [TWO] * len(files), wrong)
        assert built.open().mask_classes == ["sea", "sand", "rock"]


def test_blurred_indices_beside_255_are_not_taken_for_black_and_white(built):
    with pytest.raises(BuildError, match="--mask-classes"):
        build(built.input, built.output, **masking.put(built.input, [blurred(grey(shapes(1, 255)), 0.6)]))


def test_both_ways_to_write_a_binary_mask_get_a_warning_and_a_table_merges_them(built):
    options = masking.put(built.input, [grey(ONE), BINARY])
    assert "that of 'images/1.jpg'" in "".join(preview(open_folder(built.input), options)["warnings"])
    build(built.input, built.output, **options, **table(built, "name,value\nsea,0\nrock,1\nrock,255"))
    assert_stored(built, [ONE, ONE])


@pytest.mark.parametrize(
    "text",
    [
        "name,r,g,b\nsea,0,0,0\nland,128,0,0\nIgnore,0,0,200\nland,0,128,0\n",
        "\ufeffClass; Color\r\nsea; #000000\r\nland; #800000\r\nland; 008000\r\nignore; #0000C8\r\n",
        'label,value\nsea,#000000\n\nland,"(128, 0, 0)"\nland,"0,128,0"\nignore,#0000c8',
    ],
)
def test_a_table_names_merges_and_ignores_colours(text, built):
    files = [coloured(shapes(1, 2, 3), [BLACK, RED, GREEN, BLUE]), indexed(1 - ONE, [GREEN, BLACK])]
    build(built.input, built.output, **masking.put(built.input, files), **table(built, text))
    assert_stored(built, [shapes(1, 1, 255), ONE])
    assert built.open().mask_classes == ["sea", "land"]


@pytest.mark.parametrize(
    ("file", "text", "expected"),
    [
        (grey(shapes(7, 26, 255)), "name,value\nignore,0\nroad,7\ncar,26.0", shapes(0, 1, 255, background=255)),
        (indexed(shapes(15, 255), VOC), "Pixel Value, Class\n0, road\n15, car\n", shapes(1, 255)),
        (SOFT["jpeg 95"], "name,value\nroad,0\ncar,1", ONE),
        (BINARY, "name,value\nroad,255\ncar,0", 1 - ONE),
    ],
)
def test_a_table_of_values(file, text, expected, built):
    build(built.input, built.output, **masking.put(built.input, [file]), **table(built, text))
    assert_stored(built, [expected])
    assert built.open().mask_classes == ["road", "car"]


def test_the_changelogs_table_keeps_0_and_255(built):
    rows = table(built, "name,value\nbackground,0\nignore,255")
    build(built.input, built.output, **masking.put(built.input, [BINARY]), **rows)
    assert_stored(built, [255 * ONE])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,size\na,1", "needs name, and either value"),
        ("name,value\na,0\nb,0", "gives the value 0 to a second class, 'b', at line 3"),
        ("name,r,g,b\na,0,0,0\nb,1,300,0", "needs at line 3 a name with"),
        ("name,value\na,0\nb,1.5", "needs at line 3 a name with"),
        ("name,value\n" + "".join(f"c{n},{n}\n" for n in range(256)), "over 255 classes"),
        ("name,value\na,0\nb,1", "masks/0.png' has the value 2, which is none.*Add a row"),
    ],
    ids=range(6),
)
def test_a_faulty_table_is_named(text, message, built):
    with pytest.raises(BuildError, match=message):
        build(built.input, built.output, **masking.put(built.input, [grey(TWO)]), **table(built, text))


UPDATES = {  # the first file, a later one, and what that becomes or what stops the build
    "binary": (BINARY, grey(BLANK + 255), BLANK + 1),
    "binary, then soft": (BINARY, SOFT["jpeg 95"], ONE),
    "blank, then binary": (grey(BLANK), BINARY, ONE),
    "indices, then only 255": (grey(shapes(1, 255)), BINARY, 255 * ONE),
    "indices, then more": (grey(ONE), indexed(TWO, VOC), TWO),
    "indices, then own greys": (grey(TWO), indexed(1 - ONE, [(2, 2, 2), BLACK]), shapes(2)),
    "voc, then a new index": (indexed(ONE, VOC), indexed(shapes(15, 255), VOC), shapes(15, 255)),
    "voc, then an own palette": (indexed(TWO, VOC), indexed(1 - ONE, [GREEN, BLACK]), shapes(2)),
    "voc, then an own palette of an unused colour": (
        indexed(ONE, VOC),
        indexed(TWO, [BLACK, RED, VOC[15]]),
        shapes(1, 15),
    ),
    "binary, then classes beside 255": (BINARY, grey(shapes(1, 2, 255)), "the value 1"),
    "colours, then fewer": (coloured(TWO, [BLACK, GREEN, RED]), indexed(ONE, [BLACK, RED]), shapes(2)),
    "colours, then another": (coloured(ONE, [BLACK, RED]), coloured(ONE, [BLACK, BLUE]), "the colour #0000c8"),
    "own palette, then another": (indexed(ONE, [BLACK, RED]), indexed(TWO, [BLACK, RED, BLUE]), "the colour #0000c8"),
    "voc, then another colour": (indexed(ONE, VOC), indexed(ONE, [BLACK, BLUE]), "the colour #0000c8"),
    "indices, then a colour": (grey(ONE), coloured(ONE, [BLACK, BLUE]), "the colour #0000c8"),
    "indices, then soft": (grey(ONE), SOFT["blurred"], "soft edges"),
    "indices, then lossy": (grey(ONE), SOFT["jpeg 95"], "lossy"),
    "binary, then 0 and 1": (BINARY, grey(ONE), "the value 1"),
    "binary, then a line of 1": (BINARY, grey(np.eye(48, 64)), "only values near 0"),
    "binary, then a third class": (BINARY, grey(shapes(128, 255)), "the value 128"),
    "binary, then a colour": (BINARY, coloured(ONE, [BLACK, BLUE]), "the colour #0000c8"),
}


@pytest.mark.parametrize("name", UPDATES)
def test_an_update_keeps_to_the_first_builds_rule(name, built):
    first, later, result = UPDATES[name]
    build(built.input, built.output, **masking.put(built.input, [first]))
    before = stored(built)
    masking.put(built.input, [later], first=1)
    if isinstance(result, str):
        with pytest.raises(BuildError, match=f"(?=.*masks/1.png).*{result}"):
            build(built.input, built.output)
    else:
        build(built.input, built.output)
        before.append(result)
    assert_stored(built, before)


def test_a_table_may_grow_and_rename_but_changes_no_stored_value(built):
    build(built.input, built.output, **masking.put(built.input, [coloured(ONE, [BLACK, RED])]))
    masking.put(built.input, [coloured(TWO, [BLACK, RED, BLUE])], first=1)
    with pytest.raises(
        BuildError, match="stores the colour #800000 of its masks as 1, and --mask-classes would make it 2"
    ):
        build(built.input, built.output, **table(built, "name,colour\nsea,#000000\nice,#0000c8\nland,#800000"))
    build(built.input, built.output, **table(built, text := "name,colour\nsea,#000000\nland,#800000\nice,#0000c8"))
    assert_stored(built, [ONE, TWO])
    table(built, text.replace("ice", "<b>snow"))
    assert build(built.input, built.output).version == 3 and built.open().mask_classes == ["sea", "land", "<b>snow"]
    assert "2: &lt;b&gt;snow" in (built.output / built.manifest["report"]).read_text()
    assert not build(built.input, built.output).published


def test_a_dataset_of_an_earlier_release_keeps_its_values_until_it_is_rebuilt(built):
    """Its manifest has no decisions. The second mask only keeps today's build from making them 0 and 1."""
    build(built.input, built.output, **masking.put(built.input, [BINARY, grey(ONE)]))
    kit.store_manifest(built, json.dumps({key: it for key, it in built.manifest.items() if key != "decided"}))
    masking.put(built.input, [BINARY, BINARY, coloured(ONE, [BLACK, WHITE])], first=1)
    build(built.input, built.output, max_rejected=0.5)
    assert_stored(built, [255 * ONE] * 3)
    assert "--rebuild stores them as 0 and 1" in "".join(built.manifest["warnings"])
    assert "--rebuild reads it" in built.rows["images/3.jpg"]["detail"]
    build(built.input, built.output, rebuild=True)
    assert_stored(built, [ONE] * 4)


def test_an_update_reads_only_new_masks(built):
    build(built.input, built.output, **masking.put(built.input, [BINARY] * 3), shard_mb=0.001)
    masking.put(built.input, [BINARY], first=3)
    with kit.recording_reads(built.input / "masks") as read:
        build(built.input, built.output)
    assert set(read) == {"3.png"}


def test_cvats_label_map_is_a_table(built):
    file = annotated.put_text(
        built.input, "labelmap.txt", "# label:color_rgb:parts:actions\nsea:0,0,0::\nland:128,0,0::\n"
    )
    build(built.input, built.output, **masking.put(built.input, [coloured(ONE, [BLACK, RED])]), mask_classes=file)
    assert_stored(built, [ONE])
    assert built.open().mask_classes == ["sea", "land"]


def test_options_that_need_others(built):
    options = masking.put(built.input, [BINARY])
    for given, message in (
        ({"segment": "classes"}, "there are none"),
        ({"segment": "classes", "annotations": built.input, **options}, "both are given"),
        ({"segment": "instances", **options, **table(built, LEVELS)}, "without --segment instances"),
    ):
        with pytest.raises(UsageError, match=message):
            build(built.input, built.output, **given)


@pytest.mark.parametrize(("name", "most"), [("basn0g02.png", 3), ("basn0g04.png", 14), ("basn3p02.png", 3)])
def test_a_mask_of_few_bits_is_not_spread_out(name, most, built):
    kit.put(built.input, "images/a.jpg", size=(32, 32))
    kit.put(built.input, "masks/a.png", (kit.public("formats/pngsuite") / name).read_bytes())
    assert preview(open_folder(built.input), {"masks": built.input / "masks"})["mask_values"] == [*range(most + 1)]
