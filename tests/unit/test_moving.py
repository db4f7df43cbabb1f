"""Spatial targets through a crop, in both libraries. No kind has points yet, so they are declared here."""

import numpy as np
import pytest
import tensorflow as tf

from beam_pipeline.reader.keys import BatchKeys
from beam_pipeline.reader.loader import spatial
from beam_pipeline.reader.tfdata.augmenting import centred_targets
from beam_pipeline.targets.batch_keys import PerObject
from beam_pipeline.targets.boxes import Objects

BOXES = PerObject("boxes", Objects.CORNERS, Objects.IS_CROWD, "boxes")
KEYS = BatchKeys((), (BOXES, PerObject("noses", Objects.CORNERS[:2], Objects.IS_CROWD, "points")))


@pytest.mark.parametrize(
    "crop",
    [
        lambda targets: spatial.centred(KEYS, targets, (20, 60), (40, 40)),
        lambda targets: centred_targets(
            KEYS, tf.nest.map_structure(tf.constant, targets), tf.zeros([20, 60]), (40, 40)
        ),
    ],
    ids=["numpy", "TensorFlow"],
)
def test_points_move_unclipped_and_go_with_their_box(crop):
    boxes, noses = [[0, 0, 10, 10], [15, 5, 30, 20]], [[5, 5], [18, 10]]
    targets = {"boxes": boxes, "noses": noses, "source_window": [0, 0, 120, 40]}
    moved = crop({name: np.array(value, np.float32) for name, value in targets.items()})
    assert np.array(moved["source_window"]).tolist() == pytest.approx([40, 0, 80, 40])
    assert (np.array(moved["boxes"]).tolist(), np.array(moved["noses"]).tolist()) == ([[0, 10, 20, 40]], [[-4, 20]])
