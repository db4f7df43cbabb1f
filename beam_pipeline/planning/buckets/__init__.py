"""Choosing the buckets.

`problem` reduces any number of images to a few groups, and lists the shapes that could be buckets. `outcomes` works out
what each shape would make of each group. `scoring` says what is good, `search` looks for it, and `feeding` fills thin
buckets. `choosing` puts them together.
"""
