"""The public masks, scans and annotations, and the drawn faults, with no option but the one that names them."""

import annotated
import kit
import numpy as np
import outlined
import pytest
from in_memory import build
from PIL import Image


def built_from(name, tmp_path, **paths):
    built = kit.Built(kit.public(name), tmp_path / "out")
    build(built.input, built.output, **{key: built.input / it if key != "segment" else it for key, it in paths.items()})
    return built


def red_rectangle(image):
    return (image[..., 0] > 150) & (image[..., 1] < 100)


@pytest.mark.parametrize(
    ("name", "masks", "images", "values"),
    [
        ("mask-suffix", "*/*_mask.png", 6, [0, 1]),
        ("mask-soft-edges", "masks", 4, [0, 1]),
        ("mask-own-palettes", "masks", 4, [0, 1, 2]),
        ("mask-grey-in-rgb", "masks", 4, [0, 1]),
    ],
)
def test_the_object_has_one_value_in_all_masks(name, masks, images, values, tmp_path):
    rows = annotated.read_back(built := built_from(f"faults/{name}", tmp_path, masks=masks))
    found = {np.median(row["segmentation"][red_rectangle(row["image"])]) for row in rows.values()}
    assert (len(rows), built.manifest["mask_values"], found) == (images, values, {values[-1]})


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("coco-shares", "instances.json"),
        ("voc-swapped-corners", "."),
        *((f"yolo-{it}", "data.yaml") for it in ("repeated-rows", "confidence", "percent-names")),
    ],
)
def test_each_image_has_the_box_of_its_rectangle(name, path, tmp_path):
    for row in annotated.read_back(built_from(f"faults/{name}", tmp_path, annotations=path)).values():
        rows, columns = np.nonzero(red_rectangle(row["image"]))
        np.testing.assert_allclose(
            row["boxes"], [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]], atol=1.01
        )


def test_turned_images_with_yolo_boxes_get_a_warning_and_a_drawing(tmp_path):
    built = built_from("faults/yolo-turned", tmp_path, annotations="data.yaml")
    assert "EXIF turns or mirrors 4 images" in "".join(built.manifest["warnings"])
    page = (built.output / built.manifest["report"]).read_text().partition('<section id="turned">')[2]
    assert page.partition("</section>")[0].count('<div class="box"') == 4
    for row in annotated.read_back(built).values():
        np.testing.assert_allclose(row["boxes"], [np.array([10, 20, 40, 50]) * ([64 / 96, 96 / 64] * 2)], atol=0.01)


@pytest.mark.parametrize("name", ["faults/infrared-as-alpha", "scans/aerial", "scans/cells"])
def test_scans_keep_their_colours_and_their_levels(name, tmp_path):
    built = kit.Built(kit.public(name), tmp_path / "out")
    build(built.input, built.output, resolution=1024)
    for path, image in built.images(normalize=False).items():
        values = np.asarray(Image.open(built.input / path))
        expected = values[..., :3] if values.ndim == 3 else values[..., None] / 4095 * 255
        assert np.abs(image - expected.astype(float)).max() <= 0.501
    assert ("dropped_band" in built.manifest["repairs"]) == (name != "scans/cells") and not built.manifest["warnings"]


def test_the_coco_samples_masks_equal_pycocotools(tmp_path):
    built = kit.Built(kit.public("annotations/coco"), tmp_path / "out")
    file = built.input / "annotations/instances_val2017.json"
    build(built.input, built.output, annotations=file, segment="instances", resolution=640)
    expected, rows = outlined.expected_masks(file), annotated.read_back(built)
    for path, row in rows.items():
        own = [mask for *_, mask in expected[path.partition("/")[2]]]
        np.testing.assert_array_equal(row["box_masks"], np.reshape(own, (-1, *row["size"])))
    assert sum(len(row["box_masks"]) for row in rows.values()) == 78
