"""Statistics, the covariance rules, and the model."""
