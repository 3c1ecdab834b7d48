"""What all formats of shards share."""
