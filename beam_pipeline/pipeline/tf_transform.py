"""TF Transform, loaded so that the caller's `tf.keras` stays what it was.

Unless TF_USE_LEGACY_KERAS is set, importing TF Transform sets it to 1, and `tf.keras` is Keras 2 for the rest of the
process. With 0 it warns, and then imports Keras 2 under that package's own name, which is all that it needs.
"""

import os

from beam_pipeline import process

with process.left_as_found(), process.without_log("absl", "TF_USE_LEGACY_KERAS is set to"):
    os.environ.setdefault("TF_USE_LEGACY_KERAS", "0")
    import tensorflow_transform as tft
    import tensorflow_transform.beam as tft_beam
    from tensorflow_transform.tf_metadata import metadata_io

__all__ = ["metadata_io", "tft", "tft_beam"]
