"""What is learnt from a bounded sample of the rows: a basis, and calibrations."""
