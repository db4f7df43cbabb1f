"""What the stages write: shards and the manifest."""
