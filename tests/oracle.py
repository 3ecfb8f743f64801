"""Slow textbook references. Nothing here imports streamgda."""

import math
from fractions import Fraction

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal


def _integers(values):
    """Floats as whole multiples of one power of two, and that power's inverse."""
    ratios = [value.as_integer_ratio() for value in np.ravel(values).tolist()]
    scale = max(denominator for _, denominator in ratios)
    whole = [numerator * (scale // denominator) for numerator, denominator in ratios]
    return np.array(whole, object).reshape(np.shape(values)), scale


def exact_moments(X, y, weights=None):
    """For each sorted class: its weight, mean and scatter, as fractions."""
    X, scale = _integers(np.asarray(X, float))
    weights, weight_scale = _integers(np.ones(len(X)) if weights is None else weights)
    moments = []
    for label in np.unique(y):
        rows, w = X[y == label], weights[y == label]
        total, sums = w.sum(), w @ rows
        scatter = total * ((rows.T * w) @ rows) - np.outer(sums, sums)
        moments.append(
            (
                Fraction(total, weight_scale),
                sums * Fraction(1, total * scale),
                scatter * Fraction(1, total * weight_scale * scale**2),
            )
        )
    return moments


def _error(found, exact):
    return abs(Fraction(float(found)) - exact)


def assert_exact_matrix(found, exact):
    """Within 1e-14·√(Σ_ii·Σ_jj). A vector stands for the diagonal."""
    deviations = [math.sqrt(variance) for variance in exact.diagonal()]
    for index in np.ndindex(found.shape):
        i, j = index[0], index[-1]
        assert _error(found[index], exact[i, j]) <= 1e-14 * deviations[i] * deviations[j], index


def assert_exact(stats, moments):
    """The definition of exact, for whatever these statistics hold."""
    np.testing.assert_allclose(stats.counts, [float(n) for n, _, _ in moments], rtol=3e-16)
    for k, (count, mean, scatter) in enumerate(moments):
        for j, found in enumerate(stats.means[k]):
            allowed = 1e-14 * math.sqrt(scatter[j, j] / count) + math.ulp(float(mean[j]))
            assert _error(found, mean[j]) <= allowed, (k, j)
        if stats.scatter != "pooled":
            assert_exact_matrix(stats.class_variances()[k], scatter / count)
        if stats.scatter == "class":
            assert_exact_matrix(stats.class_covariances()[k], scatter / count)
    if stats.scatter != "diagonal":
        pooled = sum(scatter for _, _, scatter in moments) / sum(n for n, _, _ in moments)
        assert_exact_matrix(stats.covariance(), pooled)


class Gaussians:
    """The family of models, straight from its formulas."""

    def __init__(self, X, y, pooling, shrinkage=0.0, identity=False, priors=None, ddof=0):
        groups = [X[y == label] for label in np.unique(y)]
        self.means = [rows.mean(axis=0) for rows in groups]
        self.priors = np.array(
            [len(rows) / len(X) for rows in groups] if priors is None else priors
        )
        scatters = [(rows - m).T @ (rows - m) for rows, m in zip(groups, self.means, strict=True)]
        pooled, self.covariances = sum(scatters) / (len(X) - ddof * len(groups)), []
        for rows, scatter in zip(groups, scatters, strict=True):
            blend = (1 - pooling) * scatter / (len(rows) - ddof) + pooling * pooled
            target = np.full(len(blend), np.diag(blend).mean()) if identity else np.diag(blend)
            self.covariances.append((1 - shrinkage) * blend + shrinkage * np.diag(target))

    def log_joint(self, X):
        pairs = zip(self.means, self.covariances, strict=True)
        densities = []
        for mean, covariance in pairs:  # In each column's own unit, or SciPy would lose digits.
            units = np.sqrt(np.diag(covariance))
            standard = multivariate_normal(cov=covariance / np.outer(units, units), mean=0 * mean)
            logs = standard.logpdf((X - mean) / units) - np.log(units).sum()
            densities.append(np.atleast_1d(logs))
        return np.transpose(densities) + np.log(self.priors)

    def log_density(self, X):
        return logsumexp(self.log_joint(X), axis=1)

    def predict_log_proba(self, X):
        return self.log_joint(X) - self.log_density(X)[:, None]

    def predict_proba(self, X):
        return np.exp(self.predict_log_proba(X))

    def mahalanobis(self, X):
        pairs = zip(self.means, self.covariances, strict=True)
        return np.transpose(
            [np.sum((X - m) * np.linalg.solve(c, (X - m).T).T, 1) for m, c in pairs]
        )


def wilks_lambda(X, y):
    within = sum(np.atleast_2d(np.cov(X[y == k].T, ddof=0)) * np.sum(y == k) for k in np.unique(y))
    return np.linalg.det(within) / np.linalg.det(np.atleast_2d(np.cov(X.T, ddof=0)) * len(X))


def em(X, y, shared, weights=None, tolerance=1e-13):
    """Means and covariances of greatest likelihood, by plain EM as Little and Rubin give it."""
    weights = np.ones(len(X)) if weights is None else weights
    classes, y = np.unique(y, return_inverse=True)
    totals = np.bincount(y, weights)
    means = np.array([np.nanmean(X[y == k], axis=0) for k in range(len(classes))])
    covariances = np.array([np.diag(np.nanvar(X, axis=0))] * len(classes))
    cells, numbers = np.unique(np.column_stack([y, np.isnan(X)]), axis=0, return_inverse=True)
    members = [np.flatnonzero(numbers == number) for number in range(len(cells))]
    for _ in range(100_000):
        filled, scatters = X.copy(), np.zeros_like(covariances)
        for (k, *gaps), rows in zip(cells, members, strict=True):
            m, o = np.flatnonzero(gaps), np.flatnonzero(np.logical_not(gaps))
            c = covariances[k]
            slopes = np.linalg.solve(c[np.ix_(o, o)], c[np.ix_(o, m)])
            filled[np.ix_(rows, m)] = means[k, m] + (X[np.ix_(rows, o)] - means[k, o]) @ slopes
            doubt = c[np.ix_(m, m)] - c[np.ix_(m, o)] @ slopes
            scatters[k][np.ix_(m, m)] += weights[rows].sum() * doubt
        before = np.concatenate([means.ravel(), covariances.ravel()])
        for k in range(len(classes)):
            means[k] = np.average(filled[y == k], axis=0, weights=weights[y == k])
            centred = filled[y == k] - means[k]
            scatters[k] += (centred.T * weights[y == k]) @ centred
        covariances[:] = scatters.sum(0) / totals.sum() if shared else (scatters.T / totals).T
        if np.abs(np.concatenate([means.ravel(), covariances.ravel()]) - before).max() < tolerance:
            return means, covariances
    raise AssertionError("the oracle didn't converge")


def monotone_estimate(X):
    """Anderson's closed form for one class, where a row that has a column has all before it."""
    mean, covariance = np.zeros(0), np.zeros((0, 0))
    for j in range(X.shape[1]):
        rows = X[~np.isnan(X[:, j])]
        design = np.column_stack([np.ones(len(rows)), rows[:, :j]])
        fitted = np.linalg.lstsq(design, rows[:, j])[0]
        residual = np.mean((rows[:, j] - design @ fitted) ** 2)
        cross = covariance @ fitted[1:]
        mean = np.append(mean, fitted[0] + fitted[1:] @ mean)
        corner = residual + fitted[1:] @ cross
        covariance = np.block([[covariance, cross[:, None]], [cross, corner]])
    return mean, covariance


def curve(stored, values):
    """One of a basis's curves."""
    heights = np.interp(values, stored.knots, stored.heights) if stored.knots else 0
    return np.where(np.isnan(values), stored.blank, heights)
