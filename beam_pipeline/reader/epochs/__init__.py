"""Which records each worker takes at each step, planned before any is read.

The loader and the samplers always follow such a plan. tf.data does for a selection and for a stream.
"""
