"""A model as one DuckDB query.

Its steps name their columns by letter: k kept, c levels by number, n numbers, x centred features,
m marks of gaps, z coordinates, h heights of curves, y ramps, a and f linear scores and fitted
values, g and v scores and log-posteriors before any calibration, s scores, e odds and r risks.
"""
