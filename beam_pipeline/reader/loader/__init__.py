"""The reader for numpy, JAX and PyTorch. It reads records by position, and needs no TensorFlow.

`loader.py` is what a user holds. For each pass, `epoch.py` plans the steps, `index.py` finds their records, and
`assembling.py` makes each batch of what `reading.py` reads, in the processes of `processes.py`. `pytorch.py` and
`device.py` alone need PyTorch.
"""
