"""`runyard demo`."""
