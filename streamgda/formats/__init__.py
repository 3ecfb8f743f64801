"""Arrays, frames and Arrow batches as feature blocks and label codes; the .gda container."""
