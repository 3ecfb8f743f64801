"""The maximum-likelihood moments of rows with gaps, by expectation and maximisation."""
