"""The Beam graph. graph.py and preparing.py list the stages; each has a module, and none imports another."""
