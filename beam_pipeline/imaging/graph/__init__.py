"""The pixel path in TensorFlow ops, for building and for serving."""
