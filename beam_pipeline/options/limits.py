"""The limits of sizes and buckets."""

Shape = tuple[int, int]

MAX_BUCKETS = 64
MAX_RESOLUTION = 4096
MAX_SIDE = 4 * MAX_RESOLUTION
MAX_MEGAPIXELS = 700  # of RGB, just under the 2 GB that one tensor string holds
MIN_CROP_AREA = 0.8
MOST_OF_BUDGET = 1.05  # that an image may have once `pad` has scaled it to its bucket
LEAST_KEPT = 0.93  # of the pixels that a dataset's images have within the budget
LEAST_IN_BUCKET = 12


def covering_shapes(resolution: int, multiple: int) -> list[Shape]:
    """The buckets that all fits but `pad` choose from: 80 to 100% of the budget, sides of at most 4N."""
    budget, sides = resolution**2, range(multiple, 4 * resolution + 1, multiple)
    return [
        (height, width)
        for height in sides
        # Only the widest few: narrower ones repeat an aspect that a lower bucket gives with more pixels.
        for width in sides[: budget // height // multiple][-8:]
        if height * width >= MIN_CROP_AREA * budget
    ]
