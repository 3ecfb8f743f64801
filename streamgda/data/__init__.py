"""Rows in memory: batches, their columns as numbers or labels, and filters on them."""
