"""Classes and splits from folders and file names, and captions from text files."""
