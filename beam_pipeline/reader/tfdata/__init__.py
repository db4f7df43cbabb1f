"""The main reader, and serving, in TensorFlow. Nothing else in `reader` imports TensorFlow."""
