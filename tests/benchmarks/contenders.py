"""The programs that are timed, one to a process: `contenders.py NAME ARGUMENT...`."""

import io
import math
import multiprocessing
import os
import sys
import time
from functools import partial
from pathlib import Path

RESOLUTION = 256
BATCH = 32
TRAINING_EPOCHS = 10


def _files(folder):
    paths = sorted(Path(folder).glob("*/*.jpg"))
    classes = sorted({path.parent.name for path in paths})
    return [(str(path), classes.index(path.parent.name)) for path in paths]


def _open(path, draft):
    from PIL import Image

    image = Image.open(path)
    scale = min(1, RESOLUTION / math.sqrt(image.width * image.height))
    size = (int(image.width * scale), int(image.height * scale))
    if draft:
        image.draft("RGB", size)
    image.load()
    return image, size


def _convert(item, draft):
    from PIL import Image

    image, size = _open(item[0], draft)
    buffer = io.BytesIO()
    (image if image.mode == "RGB" else image.convert("RGB")).resize(size, Image.BILINEAR).save(
        buffer, "JPEG", quality=95
    )
    return buffer.getvalue(), item[1]


def _decode_only(item):
    _open(item[0], draft=True)


def pillow_pool(folder, output, draft=""):
    """TensorFlow loads only in the parent, while the workers already run."""
    with multiprocessing.Pool() as pool:
        results = pool.imap(partial(_convert, draft=bool(draft)), _files(folder), chunksize=32)
        import tensorflow as tf

        os.makedirs(output)
        with tf.io.TFRecordWriter(f"{output}/all.tfrecord") as writer:
            for data, label in results:
                example = tf.train.Example()
                example.features.feature["image"].bytes_list.value.append(data)
                example.features.feature["label"].int64_list.value.append(label)
                writer.write(example.SerializeToString())


def floor(folder):
    with multiprocessing.Pool() as pool:
        pool.map(_decode_only, _files(folder), chunksize=32)


def _drain(dataset):
    assert sum(1 for _ in dataset)


def read_ours(dataset, normalize="", epochs=1):
    from beam_pipeline.reader import open_dataset

    _drain(open_dataset(dataset).batches("train", BATCH, normalize=bool(normalize), epochs=int(epochs)))


def first_batch(dataset):
    """Prints the CPU time of the imports, and that from there to the first batch."""
    import tensorflow  # noqa: F401

    from beam_pipeline.reader import open_dataset

    loaded = time.process_time()
    next(iter(open_dataset(dataset).batches("train", BATCH)))
    print(loaded, time.process_time() - loaded)


def read_keras(folder):
    import keras
    import tensorflow as tf

    mean, std = tf.constant([117.0, 107.0, 77.0]), tf.constant([75.0, 67.0, 73.0])
    dataset = keras.utils.image_dataset_from_directory(folder, image_size=(RESOLUTION,) * 2, batch_size=BATCH)
    _drain(dataset.map(lambda x, y: ((x - mean) / std, y), tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE))


def read_bare(dataset):
    import tensorflow as tf

    def decode(record):
        parsed = tf.io.parse_single_example(record, {"image/encoded": tf.io.FixedLenFeature([], tf.string)})
        return tf.shape(tf.io.decode_jpeg(parsed["image/encoded"], 3, dct_method="INTEGER_ACCURATE"))

    records = tf.data.TFRecordDataset([str(path) for path in Path(dataset).glob("shards/*.tfrecord")])
    _drain(records.map(decode, tf.data.AUTOTUNE).batch(BATCH).prefetch(2))


def _train(batches):
    import keras

    layers = [keras.layers.Conv2D(width, 3, strides=2, activation="relu") for width in (16, 32, 64)]
    model = keras.Sequential(
        [keras.Input((None, None, 3)), *layers, keras.layers.GlobalAvgPool2D(), keras.layers.Dense(5)]
    )
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(batches, epochs=TRAINING_EPOCHS, verbose=0)


def train_ours(dataset):
    from beam_pipeline.reader import open_dataset

    _train(open_dataset(dataset).batches("train", BATCH, as_supervised=True))


def train_padded(folder):
    import tensorflow as tf

    def load(path, label):
        return tf.cast(tf.io.decode_jpeg(tf.io.read_file(path), 3), tf.float32) / 127.5 - 1, label

    paths, labels = map(list, zip(*_files(folder), strict=True))
    dataset = tf.data.Dataset.from_tensor_slices((paths, labels)).shuffle(len(paths))
    _train(dataset.map(load, tf.data.AUTOTUNE).padded_batch(BATCH).prefetch(2))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
