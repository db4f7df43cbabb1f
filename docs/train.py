"""Trains a small classifier on a built dataset: python docs/train.py DATASET"""

import sys

import keras

from beam_pipeline.reader import open_dataset

data = open_dataset(sys.argv[1])
layers = keras.layers
model = keras.Sequential(
    [
        keras.Input((None, None, len(data.mean))),  # any height and width
        layers.Conv2D(16, 3, strides=2, activation="relu"),
        layers.Conv2D(32, 3, strides=2, activation="relu"),
        layers.GlobalMaxPooling2D(),
        layers.Dense(len(data.classes), activation="softmax"),
    ]
)
model.compile(keras.optimizers.Adam(0.005), "sparse_categorical_crossentropy", weighted_metrics=["accuracy"])

rotate = layers.RandomRotation(0.02)  # up to 7 degrees either way
train = data.batches("train", 32, as_supervised=True, remainder="pad", augment=rotate)
model.fit(train, validation_data=data.batches("val", 32, as_supervised=True), epochs=5, shuffle=False)
