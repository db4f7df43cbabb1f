"""From the pixel sums to the constants of normalization and the exported graph."""
