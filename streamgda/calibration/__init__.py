"""Making a model's probabilities honest, by a few numbers fitted on rows that it didn't see."""
