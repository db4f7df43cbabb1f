"""With default options, an image above the budget shrinks to its bucket. Everything that places an image agrees."""

import json
import shutil

import annotated
import keras
import kit
import numpy as np
import oddities
import pytest
import tensorflow as tf
import tensorflow_transform as tft
from in_memory import build
from PIL import Image, ImageOps

import beam_pipeline

# At a budget of 128 x 128. The seven panoramas need a bucket, which the six small images fill.
SIZES = {(60, 80): 100, (90, 120): 100, (30, 40): 6, (30, 400): 7, (600, 900): 14, (450, 300): 13, (500, 490): 1}
NEW = [(30, 40), (31, 47), (64, 80), (129, 129), (128, 128), (700, 1000), (1000, 300), (20, 900), (130, 100), (1, 1)]
OLD = kit.Built(*(kit.ROOT / "tests/fixtures/format2_labels" / name for name in ("images", "dataset")))


def fill(root, sizes):
    for (height, width), count in sizes.items():
        for number in range(count):
            kit.put(root, f"{'ab'[number % 2]}/{height}x{width}-{number}.png", size=(height, width))
    return root


def placements(built):
    """Each image's bucket and stored size."""
    return {
        path: (tuple(it["shard"]["shape"]), (it["image/height"], it["image/width"]))
        for path, it in built.records.items()
    }


def assert_served_as_built(built, paths, folder):
    data, expected, images = built.open(), placements(built), built.images()
    files = [(built.input / path).read_bytes() for path in paths]
    graph = tft.TFTransformOutput(str(built.output / built.manifest["transform"])).transform_features_layer()
    outputs = graph({"image/encoded": tf.constant(files)})
    shape = keras.layers.Lambda(lambda it: tf.tile(tf.shape(it)[None, 1:3], [tf.shape(it)[0], 1]), output_shape=(2,))
    image, mask = keras.Input((None, None, 3)), keras.Input((None, None), dtype="bool")
    pixels = keras.ops.sum(keras.ops.cast(mask, "int32"), (1, 2))
    data.export(keras.Model((image, mask), {"bucket": shape(image), "pixels": pixels}), folder, mask=True)
    model = tf.saved_model.load(folder)
    served = model.serve(files)
    for number, (path, file) in enumerate(zip(paths, files, strict=True)):
        bucket, size = expected[path]
        assert (data.buckets[outputs["bucket"][number]], tuple(outputs["shape"][number][:2])) == (bucket, size), path
        assert (tuple(served["bucket"][number]), served["pixels"][number]) == (bucket, np.prod(size)), path
        assert data.preprocess(file, pad=True).shape[:2] == bucket, path
        np.testing.assert_allclose(data.preprocess(file), images[path], atol=1e-4)


def test_updates_the_graph_preprocess_and_export_place_an_image_as_the_build_did(tmp_path):
    built = kit.Built(fill(tmp_path / "in", SIZES), tmp_path / "out")
    beam_pipeline.build(built.input, built.output, resolution=128)
    first, found = built.manifest, placements(built)
    assert first["feeders"] and not first["warnings"] and first["pixels_kept"] >= 0.93
    assert found["a/30x40-0.png"] == (found["a/30x400-0.png"][0], (30, 40))
    assert found["a/600x900-0.png"] == ((96, 144), (96, 144))  # at the budget it would be 104 x 156
    real, computed = (sum(np.prod(pair[at]) for pair in found.values()) for at in (1, 0))
    assert first["waste"] == pytest.approx(1 - real / computed)

    new = [kit.put(built.input, f"a/new{size}.png", size=size).relative_to(built.input).as_posix() for size in NEW]
    build(built.input, built.output)
    assert all(built.manifest[key] == first[key] for key in ("buckets", "feeders", "scales_to_bucket"))
    assert placements(built)[new[0]] == found["a/30x40-0.png"]
    assert_served_as_built(built, [*(f"a/{h}x{w}-0.png" for h, w in SIZES), *new], tmp_path / "served")


def test_an_older_dataset_keeps_its_rule_until_it_is_rebuilt(tmp_path):
    """Its buckets are 48 x 32 and 32 x 48, at a budget of 64 x 64. The two rules round differently."""
    built, sizes = OLD.copied_to(tmp_path), {"scans/wide.png": (222, 400), "scans/tall.png": (400, 223)}
    with (built.input / "scans.csv").open("a") as table:
        for path, size in sizes.items():
            table.write(f"{kit.put(built.input, path, size=size).name};blur;p5;above;1\n")
    build(built.input, built.output)
    assert not built.manifest["scales_to_bucket"]
    assert [placements(built)[path] for path in sizes] == [((32, 48), (26, 48)), ((48, 32), (48, 26))]
    assert_served_as_built(built, list(sizes), tmp_path / "served")
    build(built.input, built.output, rebuild=True)
    assert built.manifest["scales_to_bucket"] and built.manifest["pixels_kept"] >= 0.93


def test_large_images_that_an_update_must_shrink_far_are_reported(tmp_path):
    built = kit.Built(fill(tmp_path / "in", {(32, 32): 60}), tmp_path / "out")
    build(built.input, built.output)
    build(fill(built.input, {(600, 600): 1}), built.output)
    assert any("the buckets keep only 19% of the budget's pixels" in text for text in built.manifest["warnings"])


def test_the_pixels_kept_stand_beside_the_waste(tmp_path, capsys):
    source, line = (
        fill(tmp_path / "in", {(972, 1296): 3}),
        "1, with 0.0% waste (padding); keeps 95.0% of the budget's pixels",
    )
    for words in (("plan", source), ("build", source, tmp_path / "out"), ("info", tmp_path / "out")):
        assert line in kit.cli(capsys, *words)[1]
    built = kit.Built(source, tmp_path / "out")
    assert 'id="pixels-kept">95.0%' in (built.output / built.manifest["report"]).read_text()


def test_the_images_that_a_crop_cuts_most_are_named(tmp_path, capsys):
    source = fill(tmp_path / "in", {(64, 64): 30, (64, 80): 1, (64, 256): 1, (128, 64): 1})
    flags, built = ("--fit=crop", "--shapes=64x64"), kit.Built(source, tmp_path / "out")
    for words in (("plan", source, *flags), ("build", source, built.output, *flags), ("info", built.output)):
        assert (
            "cut away: a/64x256-0.png (75%), a/128x64-0.png (50%), a/64x80-0.png (20%)\n" in kit.cli(capsys, *words)[1]
        )
    assert (
        built.manifest["worst_losses"]
        == json.loads(kit.cli(capsys, "plan", source, *flags, "--json")[1])["worst_losses"]
    )
    section = (built.output / built.manifest["report"]).read_text().split('id="worst-losses"')[1].split("</section>")[0]
    assert section.count("<img") == 3 and "a/64x256-0.png" in section
    assert "Worst" not in kit.cli(capsys, "plan", source, "--fit=letterbox", "--shapes=64x64")[1]


def test_a_rare_shape_that_pad_shrinks_far_is_named(tmp_path, capsys):
    source = fill(tmp_path / "in", {(96, 128): 60, (100, 900): 1, (128, 96): 1})
    assert "Worst     below the budget: a/100x900-0.png (8" in (
        printed := kit.cli(capsys, "plan", source, "--resolution=64")[1]
    )
    assert "128x96" not in printed


@pytest.mark.parametrize("name", ["format1", "format2_labels"])
def test_a_restored_shard_of_an_older_dataset_has_its_old_bytes(name, tmp_path):
    old = kit.Built(*(kit.ROOT / "tests/fixtures" / name / part for part in ("images", "dataset")))
    built, path = old.copied_to(tmp_path), old.manifest["shards"][0]["path"]
    (built.output / path).unlink()
    build(built.input, built.output)
    assert (built.output / path).read_bytes() == old.shard_bytes[path]


@pytest.mark.parametrize("options", [{}, {"resolution": 256}, {"split": "train=0.8,val=0.2"}], ids=str)
def test_ordinary_photos_build_without_a_warning(options, tmp_path):
    built = kit.Built(kit.public("flowers"), tmp_path)
    build(built.input, built.output, **options)
    assert built.manifest["warnings"] == [] and built.manifest["non_srgb"] > 0


@pytest.fixture(scope="module")
def turned(tmp_path_factory):
    root = fill(tmp_path_factory.mktemp("turned"), {(40, 90): 1, (301, 200): 1, (50, 60): 1})
    for orientation in range(1, 9):
        picture = kit.picture(419, 771, orientation)
        kit.put(root, f"a/{orientation}.jpg", kit.encoded(picture, "JPEG", exif=oddities.exif(orientation)))
    return root


@pytest.mark.parametrize("output_size", [None, (24, 40)])
@pytest.mark.parametrize("fit", ["pad", "crop"])
def test_every_batch_says_which_part_of_its_source_it_shows(turned, fit, output_size, tmp_path):
    built = kit.Built(turned, tmp_path)
    build(turned, tmp_path, fit=fit, resolution=64, buckets=1, encoding="png")
    rows, cut = annotated.read_with_both(built, output_size=output_size), 0
    for path, row in rows.items():
        source, window = ImageOps.exif_transpose(Image.open(turned / path)), row["source_window"]
        assert (row["source_size"].dtype, window.dtype) == (np.int32, np.float32)
        assert tuple(row["source_size"]) == source.size[::-1]
        shown = source.resize(row["image"].shape[1::-1], box=tuple(np.clip(window, 0, source.size * 2).tolist()))
        assert kit.psnr(row["image"], shown) > 35, path
        cut += np.prod(window[2:] - window[:2]) < 0.9 * np.prod(source.size)
    assert len(rows) == 11 and bool(cut) == (fit == "crop" or bool(output_size))
    if not output_size:
        examples = built.open().examples()
        assert all((item["source_window"] == rows[item["path"]]["source_window"]).all() for item in examples)


def test_after_augment_the_window_is_unknown(turned, tmp_path):
    built = kit.Built(turned, tmp_path)
    build(turned, tmp_path, resolution=64)
    rows = annotated.read_with_both(built, augment=lambda image: image[:, ::-1]).values()
    items = built.open().examples(transform=ImageOps.mirror)
    assert all(np.isnan(it["source_window"]).all() and it["source_size"].all() for it in (*rows, *items))


@pytest.mark.parametrize("name", ["format1/dataset", "format2_labels/dataset", "format1_crop"])
def test_the_batches_of_older_datasets_have_a_window_too(name, tmp_path):
    built = kit.Built(None, shutil.copytree(kit.ROOT / "tests/fixtures" / name, tmp_path / "out"))
    assert not any("image/source_window" in record for record in built.records.values())
    windows = {path: row["source_window"].tolist() for path, row in annotated.read_with_both(built).items()}
    if name == "format1_crop":  # of 30 x 90, 60 x 24 and 12 x 16 pixels, cropped to 12 x 16
        assert windows == {"a/wide.png": [25, 0, 65, 30], "a/tall.png": [0, 21, 24, 39], "b/same.png": [0, 0, 16, 12]}
    else:
        assert windows == {
            path: [0, 0, built.rows[path]["width"], built.rows[path]["height"]] for path in built.records
        }


@pytest.mark.parametrize("reader", ["batches", "loader"])
def test_dropping_says_which_images_it_never_reads(reader, tmp_path):
    built = kit.Built(fill(tmp_path / "in", {(32, 32): 40, (16, 64): 13}), tmp_path / "out")
    build(built.input, built.output)
    with pytest.warns(UserWarning, match="never reads 13 of the 53 images of 'train'"):
        assert len(list(built.batches(reader, 32, remainder="drop"))) == 1
