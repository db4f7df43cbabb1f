"""Image files: headers, repair, geometry and the pixel path. Nothing here imports Beam."""
