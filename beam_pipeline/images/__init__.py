"""Image files: finding, labelling, reading and fitting them. Nothing here imports Beam."""
