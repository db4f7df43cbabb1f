"""Answers requests with SavedModels, in a process that has TensorFlow and nothing else. Reads and prints JSON."""

import json
import sys
from pathlib import Path

sys.modules.update(dict.fromkeys(["beam_pipeline", "apache_beam", "tensorflow_transform", "PIL", "pillow_heif"]))

import tensorflow as tf  # noqa: E402


def answer(serve, paths):
    try:
        return (
            serve(image=tf.constant([Path(path).read_bytes() for path in paths], tf.string))["output"].numpy().tolist()
        )
    except tf.errors.InvalidArgumentError as error:
        return error.message


if __name__ == "__main__":
    answers = []
    for path, requests in json.load(sys.stdin).items():
        model = tf.saved_model.load(path)
        answers.append([answer(model.signatures["serving_default"], paths) for paths in requests])
    print(json.dumps(answers))
