"""Trains under a distribution strategy, and prints what it saw as JSON. Devices are fixed when TensorFlow starts."""

import json
import sys
import warnings

import keras
import tensorflow as tf

from beam_pipeline.reader import open_dataset

PIXELS = 300_000

tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)


def model():
    return keras.Sequential([keras.Input((None, None, 3)), keras.layers.GlobalAvgPool2D(), keras.layers.Dense(3)])


def seen(strategy, batches, step=lambda batch: None):
    steps = []
    for batch in batches:
        step(batch)
        local = strategy.experimental_local_results(batch)
        paths = [path.decode() for part in local for path in part["path"][part["weight"] > 0].numpy()]
        steps.append({"shapes": [part["image"].shape.as_list() for part in local], "paths": paths})
    return steps


def mirrored(data):
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    with strategy.scope():
        network = model()
        network.compile(
            "sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True), weighted_metrics=["accuracy"]
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("error", message=".*ran out of data.*")
        history = network.fit(data.distribute(strategy, "train", 20, as_supervised=True), epochs=2, verbose=0)
        updates = int(network.optimizer.iterations.numpy())
        network.fit(data.distribute(strategy, "train", batch_pixels=PIXELS, as_supervised=True), verbose=0)
    device = (tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU"))[-1].name
    prefetched = data.batches("val", 8, normalize=False, device=device)
    batch, expected = next(iter(prefetched)), next(iter(data.batches("val", 8)))
    with tf.device(device):
        floats = data.normalize(batch["image"], batch["size"])
    pairs = data.batches("val", as_supervised=True)
    right = [int((network(image).numpy().argmax(1) == label.numpy()).sum()) for image, label in pairs]
    return {
        "updates": updates,
        "updates_by_pixels": int(network.optimizer.iterations.numpy()) - updates,
        "steps_by_pixels": seen(strategy, data.distribute(strategy, "train", batch_pixels=PIXELS)),
        "announced": history.params["steps"],
        "steps": seen(strategy, data.distribute(strategy, "train", 20)),
        "val": seen(strategy, data.distribute(strategy, "val", 20)),
        "padded": seen(strategy, data.distribute(strategy, "val", 20, remainder="pad")),
        "ragged": seen(strategy, data.distribute(strategy, "val", 20, ragged=True)),
        "accuracy": network.evaluate(data.distribute(strategy, "val", 20, as_supervised=True), verbose=0)[1],
        "accuracy_alone": sum(right) / data.count("val"),
        "on_device": batch["image"].device.endswith(device) and floats.device.endswith(device),
        "difference": float(tf.reduce_max(abs(floats - expected["image"]))),
        "prefetched_length": len(prefetched),
    }


def multi_worker(data):
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    with strategy.scope():
        weights = tf.Variable(tf.zeros([3, 3]), aggregation=tf.VariableAggregation.SUM)

    def learn(batch):
        with tf.GradientTape() as tape:
            logits = tf.reduce_mean(batch["image"], [1, 2]) @ weights
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(batch["label"], logits)
            loss = tf.reduce_sum(losses * batch["weight"]) / 20
        weights.assign_sub(0.1 * tape.gradient(loss, weights))

    step = tf.function(lambda batch: strategy.run(learn, (batch,)), reduce_retracing=True)
    steps = seen(strategy, data.distribute(strategy, "train", 20, epoch=0), step)
    by_pixels = seen(strategy, data.distribute(strategy, "train", batch_pixels=PIXELS, epoch=0), step)
    val = seen(strategy, data.distribute(strategy, "val", 20))
    return {"steps": steps, "val": val, "steps_by_pixels": by_pixels, "weights": weights.numpy().tolist()}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](open_dataset(sys.argv[2]))))
