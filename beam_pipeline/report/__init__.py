"""What people are told of a version: the manifest's figures, the warnings, and the HTML report."""
