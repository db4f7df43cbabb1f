"""The manual's scripts and examples, run as a user would run them."""

import importlib.util
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from conftest import COMMAND
from PIL import Image
from running import ROOT, example, examples_of, on_two_ranks
from torch import nn

from beam_pipeline import UsageError
from beam_pipeline.reader import open_dataset


def accuracies(printed):
    return [float(found) for found in re.findall(r"accuracy ([\d.]+)", printed)]


def test_there_is_neither_tensorflow_nor_beam():
    assert not any(map(importlib.util.find_spec, ("tensorflow", "apache_beam", "tensorflow_transform", "keras")))
    with pytest.raises(UsageError, match="pip install google-cloud-storage"):
        open_dataset("gs://bucket/dataset")


def test_distributed_data_parallel_learns_the_demo(demo):
    first, second = on_two_ranks(ROOT / "docs/train_torch.py", demo)
    assert accuracies(first)[-1] > 0.9 and not second


@pytest.mark.parametrize("script", ["train_torch.py", "train_jax.py"])
def test_one_process_learns_the_demo(demo, script):
    result = subprocess.run([sys.executable, ROOT / "docs" / script, demo], capture_output=True, text=True)
    assert result.returncode == 0 and "Warning" not in result.stderr, result.stderr
    assert accuracies(result.stdout)[-1] > 0.9


def test_albumentations_is_refused_floats_and_works_by_the_recipes(data):
    import albumentations

    colours = albumentations.Compose([albumentations.RandomBrightnessContrast(p=0.5)], seed=0)
    for processes in (0, 1):
        with pytest.raises(UsageError, match="would train as black") as raised:
            list(data.loader(augment=lambda image: colours(image=image)["image"], processes=processes))
    advised = eval(re.search(r'augment=(lambda.*\["image"\])', str(raised.value))[1], {"transform": colours})
    exec(example("docs/loader.md", "albumentations"), names := {"data": data})
    plain = [batch["image"] for batch in data.loader("val", 1, normalize=False)]
    for augment in (advised, names["augment"]):
        found = [batch["image"] for batch in data.loader("val", 1, normalize=False, augment=augment)]
        assert min(image.max() for image in found) > 50
        assert 0.2 < np.mean(list(map(np.array_equal, found, plain))) < 0.8


def test_ranks_come_from_torch_distributed(demo, data):
    program = f"""
import json
import torch
from beam_pipeline import UsageError
from beam_pipeline.reader import open_dataset

data = open_dataset({str(demo)!r})
early = data.loader(framework="torch")
torch.distributed.init_process_group("gloo")
try:
    iter(early)
except UsageError as error:
    print(error)
loader = data.loader("train", 10, framework="torch", processes=2)
for batches in (loader, torch.utils.data.DataLoader(loader, None, num_workers=2)):
    print(json.dumps([(batch["image"].shape, batch["path"][: int(batch["weight"].sum())]) for batch in batches]))
print(len(data.loader("train", 10, framework="torch", num_workers=1)))
torch.distributed.destroy_process_group()
"""
    (refusal, *first, whole), (_, *second, _) = map(str.splitlines, on_two_ranks("-c", program))
    assert "before init_process_group" in refusal and int(whole) == data.steps("train", 10)
    assert len(first) == 2 and first[0] != first[1]
    for epoch in zip(map(json.loads, first), map(json.loads, second), strict=True):
        assert [shape for shape, _ in epoch[0]] == [shape for shape, _ in epoch[1]]
        paths = [path for rank in epoch for _, paths in rank for path in paths]
        assert len(set(paths)) == len(paths) == data.count("train")


@pytest.mark.parametrize("page", ["README.md", "docs/loader.md"])
def test_the_examples_run(page, demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(demo, "out")
    names = {"data": open_dataset("out")}
    for text in (text for text in examples_of(page) if "loader" in text and "captioned" not in text):
        exec(text if torch.cuda.is_available() else text.replace('"cuda"', '"cpu"'), names)
    assert names["batch"]["image"].ndim == 4


def test_the_recipes_of_selecting_cross_validate_and_find_the_mislabelled(demo, tmp_path, monkeypatch):
    def trained(data):
        torch.manual_seed(0)
        layers = [nn.Conv2d(3, 16, 3, 2), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU(), nn.AdaptiveMaxPool2d(1)]
        model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(32, len(data.classes)))
        optimizer = torch.optim.Adam(model.parameters(), 0.005)
        for batch in data.loader("train", 16, framework="torch", epoch=0, epochs=5, processes=0):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(batch["image"]), batch["label"]).backward()
            optimizer.step()
        return model

    monkeypatch.chdir(tmp_path)
    first, second, *_ = sorted(
        path for path in shutil.copytree(demo.with_name("images"), tmp_path / "in").iterdir() if path.is_dir()
    )
    for path in sorted(first.glob("*.jpg"))[:4]:
        path.rename(second / f"wrong-{path.name}")
    subprocess.run([COMMAND, "build", "in", "out", "--resolution=96", "--split=train=0.8,val=0.2"], check=True)
    names = {"trained": trained}
    for text in examples_of("docs/selecting.md"):
        exec(text, names)
    data, wrong = names["data"], {path for path in names["losses"] if "wrong-" in path}
    assert len(names["accuracies"]) == 5 and np.mean(names["accuracies"]) > 0.8
    assert wrong and wrong <= set(names["worst"]) and len(names["losses"]) == data.count("train")
    assert names["cleaned"].count("train") == data.count("train") - len(names["worst"])
    assert names["quick"].count("train") == data.count("train") // 10
    assert names["weighted"].class_counts() == [3 * data.class_counts()[0], *data.class_counts()[1:]]
    assert {names[name].count("val") for name in ("cleaned", "quick", "weighted")} == {data.count("val")}


def test_the_recipe_for_diffusion(tmp_path, monkeypatch):
    """Each photo is white with a black square at its centre, so that the crop shows in the pixels."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    sizes = {f"{number}.png": (1200 + 100 * (number % 3), 1600) for number in range(12)} | {"wide.png": (1200, 2400)}
    for name, (height, width) in sizes.items():
        photo = np.full((height, width, 3), 255, np.uint8)
        photo[height // 2 - 200 : height // 2 + 200, width // 2 - 200 : width // 2 + 200] = 0
        Image.fromarray(photo).save(tmp_path / "photos" / name)
        (tmp_path / "photos" / name).with_suffix(".txt").write_text(f"a square in {name}\n")
    (command,) = re.findall(r"^beam-pipeline (build photos .*)$", (ROOT / "docs/loader.md").read_text(), re.MULTILINE)
    printed = subprocess.check_output([COMMAND, *command.split()], text=True)
    assert "cut away: wide.png" in printed and "Warning" not in printed

    steps = []
    recipe = example("docs/loader.md", "captioned") + "    steps.append((batch['path'], pixels, captions, time_ids))"
    exec(recipe if torch.cuda.is_available() else recipe.replace('"cuda"', '"cpu"'), {"steps": steps})
    rows = [row for step in steps for row in zip(*step, strict=True)]
    assert sorted(row[0] for row in rows) == sorted(sizes)
    for path, pixels, caption, time_ids in rows:
        height, width, top, left, *size = time_ids.tolist()
        assert (caption, (height, width), size) == (f"a square in {path}", sizes[path], list(pixels.shape[1:]))
        assert size[0] % 64 == size[1] % 64 == 0 and (pixels.min(), pixels.max()) == pytest.approx((-1, 1))
        scale, corner = max(size[0] / height, size[1] / width), (pixels[0] < 0).nonzero()[0].tolist()
        assert corner == pytest.approx([(height / 2 - 200) * scale - top, (width / 2 - 200) * scale - left], abs=1.5)


@pytest.mark.parametrize("words", [("build", "images", "again"), ("plan", "images")])
def test_a_command_that_needs_the_full_install_says_so(demo, words):
    done = subprocess.run(
        [sys.executable, "-m", "beam_pipeline", *words], cwd=demo.parent, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "`pip install .`" in done.stderr and "Traceback" not in done.stderr
