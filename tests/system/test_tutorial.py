"""docs/tutorial.md, from its first command to its last, on the demo's images."""

import re
import shlex
import subprocess

import kit
import numpy as np
import pytest

from beam_pipeline.cli.demo import CLASSES, draw_demo

PAGE = (kit.ROOT / "docs/tutorial.md").read_text()
BEFORE_THE_UPDATE, THE_UPDATE = re.split(r"\n## \d+\. Add images\n", PAGE)


def blocks(text):
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def follow(text, names, capsys):
    """Runs the shell and Python blocks in order, and returns what `beam-pipeline` printed."""
    printed = ""
    for language, code in blocks(text):
        if language == "python":
            exec(code, names)
        for line in code.splitlines() if language == "sh" else ():
            program, *arguments = shlex.split(line)
            if program == "beam-pipeline":
                status, output, error = kit.cli(capsys, *arguments)
                assert status == 0, error
                printed += output
            else:
                subprocess.run([program, *arguments], check=True)
    return printed


def assert_serves_the_trained_models_scores(served, model, data, images):
    trained = {}
    for batch in data.batches("val", 32).as_numpy_iterator():
        trained.update(zip(map(bytes.decode, batch["path"]), model.predict_on_batch(batch["image"]), strict=True))
    scores = served.serve([(images / path).read_bytes() for path in trained])["output"]
    assert len(trained) == data.count("val") > 0
    np.testing.assert_allclose(scores, list(trained.values()), atol=1e-5)
    np.testing.assert_array_equal(np.argmax(scores, 1), np.argmax(list(trained.values()), 1))


@pytest.mark.usefixtures("repeatable_training")
def test_the_tutorial_goes_from_a_folder_to_a_served_model_and_an_update(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    built, names = kit.Built(tmp_path / "images", tmp_path / "out"), {}
    draw_demo(built.input)

    printed = follow(BEFORE_THE_UPDATE, names, capsys)
    _, shown = (code for language, code in blocks(PAGE) if language == "text")
    assert shown in printed
    assert (tmp_path / re.search(r"Report +(out/reports/\S+\.html)", printed)[1]).is_file()
    assert names["accuracy"] > 0.8 and names["prediction"] == "circle"
    first, splits = names["data"], {path: row["split"] for path, row in built.rows.items()}
    assert_serves_the_trained_models_scores(names["served"], names["model"], first, built.input)

    kit.make_classes(tmp_path / "new-images", dict.fromkeys(CLASSES, 5))
    assert "Published version 2" in follow(THE_UPDATE, names, capsys)
    second = names["data"]
    assert (second.count("train"), second.count("val")) == (first.count("train") + 12, first.count("val") + 3)
    assert splits.items() <= {path: row["split"] for path, row in built.rows.items()}.items()
    for fixed in ("classes", "buckets", "mean", "std"):
        np.testing.assert_array_equal(getattr(second, fixed), getattr(first, fixed))
