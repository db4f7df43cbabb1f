"""What `plan` and the report say of other fits, and of classes that differ in shape."""

import json
import math

import kit
import numpy as np
import pytest
from in_memory import build

from beam_pipeline.planning.mixing import class_mixing


def plan(capsys, *arguments):
    return json.loads(kit.cli(capsys, "plan", *arguments, "--json")[1]), kit.cli(capsys, "plan", *arguments)[1]


def fill(root, sizes):
    for name, (size, count) in sizes.items():
        for number in range(count):
            kit.put(root, f"{name}-{number}.jpg", size=size)
    return root


def test_plan_sets_the_fits_side_by_side_and_points_to_a_much_better_one(tmp_path, capsys):
    fill(tmp_path, {"a/": ((66, 130), 2), "b/": ((66, 130), 2)})
    found, printed = plan(capsys, tmp_path, "--resolution=96")
    assert "--fit letterbox would waste much less than pad" in printed
    assert not found["warnings"]
    assert [trial["fit"] for trial in found["alternatives"]["fits"]] == ["pad", "crop", "stretch", "letterbox"]
    for trial in found["alternatives"]["fits"]:
        own, _ = plan(capsys, tmp_path, "--resolution=96", "--fit", trial["fit"])
        assert (trial["waste"], trial["pixels"]) == (own["waste"], math.prod(*own["buckets"]))
        assert bool(own["alternatives"]["better_fit"]) == (trial["fit"] == "pad")
        assert any(f"--fit {trial['fit']}" in line and f"{own['waste']:.1%}" in line for line in printed.splitlines())


def test_a_fit_that_would_enlarge_is_pointed_out_but_is_no_warning(tmp_path, capsys):
    found, printed = plan(capsys, fill(tmp_path, {"a/": ((28, 28), 2), "b/": ((28, 28), 2)}))
    assert not found["warnings"] and "letterbox would waste much less than pad. It would enlarge 100%" in printed
    found, _ = plan(capsys, tmp_path, "--resolution=100", "--multiple=80")  # which leaves the others no bucket
    assert [trial["fit"] for trial in found["alternatives"]["fits"]] == ["pad"]


def test_the_share_of_one_class_batches_is_that_of_drawn_batches():
    rng = np.random.default_rng(0)
    table = rng.integers(0, 12, (5, 30))
    table[0, 0], table[1, 1], table[2, 2] = 170, 220, 90
    mixing = class_mixing({(bucket, str(label)): int(count) for (bucket, label), count in np.ndenumerate(table)})
    drawn = [(rng.multivariate_hypergeometric(row, 32, 20_000).max(1) > 16).mean() for row in table]
    assert mixing.bar == 0.5 and mixing.shuffled < 1e-4
    assert mixing.bucketed == pytest.approx(np.average(drawn, weights=table.sum(1)), abs=0.005)


@pytest.mark.parametrize(
    ("table", "is_poor"),
    [
        ([[500, 500], [200, 200]], False),
        ([[900, 100], [90, 10]], False),
        ([[400, 300, 300], [300, 400, 300]], False),
        ([[700, 0], [0, 300]], True),
        ([[5, 0], [0, 5]], False),
        ([[40], [90]], False),
        ([[60, 20, 20], [20, 40, 40], [20, 40, 40]], False),  # a lean, as from one photographer
        ([[80, 10, 10], [10, 45, 45], [10, 45, 45]], True),
        ([[11, 3, 2], [22, 30, 31]], False),  # chance
        ([[400, 40], [100, 460]], True),
    ],
)
def test_few_or_uneven_classes_alone_are_not_poor_mixing(table, is_poor):
    counts = {(bucket, str(label)): int(count) for (bucket, label), count in np.ndenumerate(table)}
    assert class_mixing(counts | {(0, None): 0}).is_poor == is_poor


def test_plan_and_the_report_warn_where_shape_gives_the_class_away_and_the_remedies_work(tmp_path, capsys):
    sizes = {f"{name}/": ((32, 32), 32) for name in "abcdef"} | {"plane/": ((16, 64), 64)}
    built = kit.Built(fill(tmp_path / "in", sizes), tmp_path / "out")
    (warning,) = plan(capsys, built.input)[0]["warnings"]
    assert "25% of train's batches of 32 are more than half one class, against 0%" in warning
    assert "output_size" in warning
    assert plan(capsys, built.input, "--buckets=1")[0]["class_mixing"]["bucketed"] < 0.01
    build(built.input, built.output)
    assert "Shape gives the class away: 25%" in (built.output / built.manifest["report"]).read_text()

    def share(**options):
        batches = built.open().batches("train", 32, epoch=0, **options).as_numpy_iterator()
        return np.mean([np.bincount(batch["label"]).max() > 16 for batch in batches])

    assert (share(), share(output_size=(8, 8))) == (0.25, 0)
