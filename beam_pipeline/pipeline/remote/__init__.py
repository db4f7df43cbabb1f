"""Running the job on a cluster or in a user's own pipeline, and reading its failures."""
