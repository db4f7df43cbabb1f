"""The options that shape a dataset. Each is one field of `Settings`, and the rest follows from that."""
