"""The Beam graph. pipeline.py lists the stages; each has a module, and none imports another."""
