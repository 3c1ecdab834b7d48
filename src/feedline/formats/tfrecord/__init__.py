"""TFRecord shards: the index, features, readers and writers."""
