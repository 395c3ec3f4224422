"""What other methods would have made of a log's chunks."""
