"""What was seen of a tensor's values: exact extremes, channel sums and a histogram."""
