"""Datasets made of some of a version's images.

A selection is a manifest whose shards, as in `chosen.py`, name the records that count. So all that follows from a
manifest holds for it. `choosing.py` and `folds.py` make one from the files table, which `rows.py` reads.
"""
