"""Gaussians solved from statistics, the decision among them, and `Model` as their facade."""
