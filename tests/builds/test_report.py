import contextlib
import dataclasses
import random
import re

import alike
import annotated
import kit
import labelled
import pytest
from in_memory import build
from playwright.sync_api import sync_playwright

from beam_pipeline.filesystems import open_folder
from beam_pipeline.format import versions
from beam_pipeline.planning.summary import Summary
from beam_pipeline.report.page import render_report
from beam_pipeline.report.thumbnails import Thumbnails

TAG = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    built = kit.Built(kit.make_classes(folder / "in", {"train/cat": 30, "val/cat": 3}), folder / "out")
    build(built.input, built.output, resolution=64, buckets=2, max_rejected=0.5)
    kit.make_classes(built.input, {f"train/{TAG}": 4})
    kit.put(built.input, "val/cat/leak.png", (built.input / "train/cat/000.png").read_bytes())
    for number in range(25):
        kit.put(built.input, f'train/cat/"><script>{number}.jpg', b"<html>")
    build(built.input, built.output)
    return built


@contextlib.contextmanager
def in_a_browser(built, width):
    """Checks that the page makes no request, fits the window, and has made no markup of users' text."""
    requests, flags = [], ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=kit.tool("chromium"), args=flags)
        page = browser.new_page(viewport={"width": width, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url := (built.output / built.manifest["report"]).as_uri())
        assert [name for name in requests if not name.startswith("data:")] == [url]
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.querySelectorAll('.scroll')].every(e => e.scrollWidth <= e.clientWidth)")
        assert page.locator("script, img:not([src^='data:'])").count() == 0
        yield page


def table(page, section):
    return [row.locator("td").all_text_contents() for row in page.locator(f"#{section} tbody tr").all()]


@pytest.mark.parametrize("width", [1280, 375])
def test_the_page_in_a_browser_shows_the_manifests_figures(built, width):
    manifest = built.manifest
    with in_a_browser(built, width) as page:
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
        assert page.locator("#samples img").count() == page.locator("#smallest img").count() == 12
        assert page.locator("section").first.locator("li").all_text_contents() == manifest["warnings"]
        tiles = page.locator("#images, #class-count, #bucket-count, #waste, #rejected").all_text_contents()
        assert tiles == ["38", "2", "2", f"{manifest['waste']:.1%}", "25"]
        assert [row[1:4] for row in table(page, "classes")] == [["cat", "30", "4"], [TAG, "4", "0"]]
        for row, shape in zip(table(page, "buckets"), manifest["buckets"], strict=True):
            assert [int(number) for number in re.findall(r"\d+", row[1])] == shape
            assert int(row[2]) == sum(shard["count"] for shard in manifest["shards"] if shard["shape"] == shape)
        assert [row[1] for row in table(page, "statistics")] == [f"{value:.2f}" for value in manifest["mean"]]
        counts = {
            item.get_attribute("data-key"): item.get_attribute("data-count") for item in page.locator("details").all()
        }
        assert counts == {"not_an_image": "25", "across_splits": "1", "added": "5"}
        assert "the first 20 of 25" in page.locator("#files").text_content()


def test_tags_values_and_captions_are_shown_as_text(tmp_path, capsys):
    built, caption = kit.Built(labelled.draw(tmp_path / "in", "1.png 2.png 3.png"), tmp_path / "out"), TAG + "w" * 99
    rows = f"1,{TAG}|b,-1.5,{caption}", "2,b,2e6,\x1b[2J", f"{TAG}.png,,,"
    file = labelled.write(built.input, "labels.csv", f"id,tags,{TAG},text", *rows)
    build(built.input, built.output, table=file, column={"tags": "tags", "values": TAG, "text": "text"})
    with in_a_browser(built, 375) as page:
        assert [row[:3] for row in table(page, "tags")] == [["0", TAG, "1"], ["1", "b", "2"]]
        assert table(page, "values") == [[TAG, "2", "0", "-1.5", "2000000"]]
        assert sorted(page.locator("#captions li").all_text_contents()) == [f"1.png {caption}", r"2.png \x1b[2J"]
        assert {"3.png", f"labels.csv:4 {TAG}.png"} <= set(page.locator("#files li").all_text_contents())
    assert r"2.png: \x1b[2J" in kit.cli(capsys, "info", built.output)[1]


@pytest.mark.parametrize("width", [1280, 375])
def test_look_alikes_stand_side_by_side_with_the_leaks_first(tmp_path, width):
    built = kit.Built(tmp_path / "in", tmp_path / "out")
    groups = [("train/a/1", "train/a/2", "train/a/3"), (f"train/{TAG}/4", "train/a/5"), ("train/a/6", "val/a/7")]
    for seed, paths in enumerate(groups):
        for at, path in enumerate(paths):
            kit.put(built.input, f"{path}.jpg", alike.saved(alike.photo(seed), quality=90 - at))
    kit.put(built.input, "val/a/tiny.jpg", size=(9, 14))
    for seed in range(4):
        kit.put(built.input, f"val/a/blank{seed}.png", alike.saved(alike.near_blank(seed), "PNG"))
    build(built.input, built.output)

    def paths_in(part):
        return [figure.get_attribute("title")[:-4] for figure in part.locator("figure:has(img)").all()]

    with in_a_browser(built, width) as page:
        assert [tuple(paths_in(row)) for row in page.locator("#look-alikes .samples").all()] == groups[::-1]
        headings = ["2 images, in more than one split", "2 images, with different labels", "3 images"]
        assert page.locator("#look-alikes h3").all_text_contents() == headings
        assert page.locator("[data-split=val]").text_content() == "16.7% of val has a twin in train: 1 of 6 images."
        assert paths_in(page.locator("#smallest"))[0] == "val/a/tiny"
        assert sorted(paths_in(page.locator("#blank"))) == [f"val/a/blank{seed}" for seed in range(4)]


def test_warnings_name_what_would_spoil_training(built):
    text = "\n".join(built.manifest["warnings"])
    assert all(
        words in text for words in ("more than one split", f"val has no image of 1 class: '{TAG}'", "Rejected 25")
    )


def test_the_page_stays_small_with_a_million_images_and_a_thousand_classes(built):
    rng, summary = random.Random(0), Summary()
    for _ in range(100_000):
        summary.sizes[rng.randint(1, 900), rng.randint(1, 900)] += 10
    classes = {"classes": [f"class {n}" for n in range(1000)], "class_counts": {"train": list(range(500, 1500))}}
    manifest = dataclasses.replace(versions.load(open_folder(built.output)), look_alikes=None, **classes)
    page = render_report(manifest, summary, Thumbnails({}, [], {}), None)
    assert len(page) < 1e6  # thumbnails add at most 4 MB
    assert "20 largest and 20 smallest of 1,000 classes" in page and "class 999" in page and "class 500" not in page


@pytest.mark.parametrize("width", [1280, 375])
def test_boxes_and_masks_are_drawn_on_their_images_and_counted(marked, width):
    """The class eel is called as a tag of HTML."""
    drawn, manifest = annotated.scenes(annotated.MARKED_IMAGES), marked.manifest
    with in_a_browser(marked, width) as page:
        for figure in (figures := page.locator("#samples figure").all()):
            scene, image = drawn[figure.get_attribute("title")[-7:-4]], figure.locator("img").first.bounding_box()
            assert figure.locator("img.mask").bounding_box() == image
            scale = scene.size[1] / image["width"]
            for box, (_, *corners) in zip(figure.locator(".box").all(), scene.boxes, strict=True):
                x, y, wide, high = (box.bounding_box()[key] for key in ("x", "y", "width", "height"))
                shown = [x - image["x"], y - image["y"], x + wide - image["x"], y + high - image["y"]]
                assert [scale * at for at in shown] == pytest.approx(corners, abs=0.5)
        assert len(figures) > 5 and annotated.MARKUP in page.locator(".box").all_text_contents()
        totals = [sum(box[0] == at for scene in drawn.values() for box in scene.boxes) for at in range(3)]
        assert [[row[1], int(row[-2])] for row in table(page, "objects")] == [
            *map(list, zip(manifest["object_classes"], totals, strict=True))
        ]
        assert [row[1] for row in table(page, "masks")] == ["0", "1", "2", "3"]
