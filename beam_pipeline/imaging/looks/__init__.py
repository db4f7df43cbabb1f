"""What an image looks like, as a hash, and which hashes are of one picture."""
