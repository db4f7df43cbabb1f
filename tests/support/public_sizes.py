"""The image sizes of public datasets."""

import csv
from collections import Counter

import kit

NAMES = ("caltech101", "flowers-3670", "imagenet-1000", "web-301", "phone-90")


def public_sizes(name):
    return read_sizes(kit.public(f"sizes/{name}.csv"))


def read_sizes(path):
    with path.open() as file:
        return Counter({(int(row["height"]), int(row["width"])): int(row["count"]) for row in csv.DictReader(file)})
