"""What an image looks like, as a hash, and whether two hashes are of one picture."""
