"""Finding the input files, and where their targets come from."""
