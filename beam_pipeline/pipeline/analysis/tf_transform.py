"""TF Transform, loaded so that the caller's `tf.keras` stays what it was.

Importing TF Transform sets TF_USE_LEGACY_KERAS, and `tf.keras` chooses between Keras 2 and 3 by that variable when it
is first used. So it is used first, and the variable is taken back afterwards. TF Transform then imports Keras 2 under
that package's own name, which is all that it needs.
"""

import tensorflow as tf

from beam_pipeline import process

with process.left_as_found():
    _ = tf.keras.Model
    import tensorflow_transform as tft
    import tensorflow_transform.beam as tft_beam
    from tensorflow_transform.tf_metadata import metadata_io
    from tfx_bsl.public import tfxio

__all__ = ["metadata_io", "tft", "tft_beam", "tfxio"]
