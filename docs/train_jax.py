"""Trains a small JAX network, with a step that is compiled once for each bucket: `python train_jax.py DATASET`."""

import sys

import jax
import jax.numpy as jnp

from beam_pipeline.reader import open_dataset

data = open_dataset(sys.argv[1])
options = {"remainder": "pad", "normalize": False, "mask": True, "as_supervised": True}  # full batches of uint8
train, val = data.loader("train", 16, **options), data.loader("val", 16, **options)
mean, std = jnp.array(data.mean), jnp.array(data.std)


def scores(weights, image, mask):
    pixels = jnp.where(mask[..., None], (image - mean) / std, 0)
    features = jax.lax.conv_general_dilated(
        pixels, weights["kernel"], (2, 2), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
    return jax.nn.relu(features).max((1, 2)) @ weights["head"]


def loss(weights, inputs, label, weight):
    likelihoods = jax.nn.log_softmax(scores(weights, *inputs)) * jax.nn.one_hot(label, len(data.classes))
    return -(likelihoods.sum(1) * weight).mean()  # filler rows weigh 0


@jax.jit
def step(weights, batch):
    return jax.tree.map(lambda value, slope: value - 0.02 * slope, weights, jax.grad(loss)(weights, *batch))


kernel = 0.1 * jax.random.normal(jax.random.key(0), (3, 3, len(data.mean), 16))
weights = {"kernel": kernel, "head": jnp.zeros((16, len(data.classes)))}
for epoch in range(4):
    for batch in train:
        weights = step(weights, batch)
    right = sum(((scores(weights, *inputs).argmax(1) == label) * (weight > 0)).sum() for inputs, label, weight in val)
    print(f"epoch {epoch}: accuracy {right / data.count('val'):.3f}")
