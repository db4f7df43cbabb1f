"""What people are told of a version: the warnings and the HTML report."""
