"""Which files the input has, and which of them are its images."""
