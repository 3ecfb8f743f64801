"""Everything beyond a plain fit and score, each beside a peer or beside the plain job."""

import shutil
from functools import cached_property

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn import metrics
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis as QDA
from sklearn.feature_selection import f_classif
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.pipeline import Pipeline

import streamgda as sg
from bench import data
from bench.results import US
from streamgda.export import to_sql
from streamgda.sklearn import StreamingLDA, StreamingNB, StreamingQDA

SHRINKAGES = [0.0, 0.001, 0.01, 0.03, 0.1, 0.3, 0.5, 0.9]


class Setup:
    """A million rows in each form that a case needs, made when first used."""

    def __init__(self, rows, folder):
        self.X, self.y = data.gaussians(rows, 32, 10)
        self.folder, self.random = folder, np.random.default_rng(1)
        self.weights = self.random.uniform(0.5, 2, rows)
        self.holed = np.where(self.random.random(self.X.shape) < 0.05, np.nan, self.X)
        self.levels = np.digitize(self.X[:, :8], [-1, 0, 1])
        self.stats = sg.Stats().update(self.X, self.y)
        self.half = sg.Stats().update(self.X[::2], self.y[::2])
        self.lda, self.qda, self.nb = (sg.Model(self.stats, k) for k in ("lda", "qda", "nb"))
        self.peer = LDA(solver="eigen").fit(self.X, self.y)
        self.table = data.table(self.X, self.y)
        self.path = self.write("rows", self.table)
        self.named = sg.fit(self.path, "label")

    def write(self, name, table):
        pq.write_table(table, path := self.folder / f"{name}.parquet", row_group_size=1 << 17)
        return path

    @cached_property
    def holed_path(self):
        columns = [pa.array(column, from_pandas=True) for column in self.holed.T]
        return self.write(
            "holed", pa.table([*columns, self.table["label"]], self.table.schema.names)
        )

    @cached_property
    def hive(self):
        days = pa.array(np.arange(len(self.y)) * 8 // len(self.y))
        pq.write_to_dataset(self.table.append_column("day", days), self.folder / "hive", ["day"])
        return self.folder / "hive"

    @cached_property
    def categorical(self):
        names = [f"x{j}" for j in range(8)]
        return sg.fit(self.levels, self.y, "nb", categorical=names), CategoricalNB().fit(
            self.levels, self.y
        )

    @cached_property
    def wrapped(self):
        return StreamingLDA().fit(self.X, self.y)


def drain(reader):
    return sum(map(len, reader))


def densities(s):
    pairs = zip(s.qda.means, s.qda.covariances, strict=True)
    return np.array(
        [multivariate_normal(mean, covariance).logpdf(s.X) for mean, covariance in pairs]
    )


def distances(s):
    factors = np.linalg.cholesky(np.linalg.inv(s.qda.covariances))
    whitened = ((s.X - mean) @ factor for mean, factor in zip(s.qda.means, factors, strict=True))
    return np.array([np.einsum("ij,ij->i", z, z) for z in whitened])


def sample(s):
    pairs = zip(s.qda.means, s.qda.covariances, strict=True)
    return np.vstack([s.random.multivariate_normal(*pair, len(s.y) // 10) for pair in pairs])


def sklearn_metrics(s):
    proba = s.peer.predict_proba(s.X)
    return metrics.log_loss(s.y, proba), metrics.confusion_matrix(s.y, proba.argmax(axis=1))


def grid_search(s):
    grid = {"model": [LDA(solver="lsqr"), QDA(solver="eigen")], "model__shrinkage": SHRINKAGES}
    pipeline = Pipeline([("model", LDA())])
    return GridSearchCV(pipeline, grid, scoring="neg_log_loss", n_jobs=2).fit(s.X, s.y)


def run_sql(s):
    return drain(duckdb.from_arrow(s.table).query("data", to_sql(s.named)).to_arrow_reader())


def plain_fit(s):
    return sg.fit(s.path, "label")


def plain_score(s):
    return drain(sg.score_batches(s.named, s.path))


PLAIN, SKLEARN, CORE = "the plain job", "scikit-learn", "the core"

# case: streamgda's job, the peer's name, the peer's job, and any target
CASES = {
    "fit, missing='drop', clean file": (
        lambda s: sg.fit(s.path, "label", missing="drop"),
        PLAIN,
        plain_fit,
    ),
    "fit, missing='drop', 5% null": (
        lambda s: sg.fit(s.holed_path, "label", missing="drop"),
        PLAIN,
        plain_fit,
    ),
    "score_batches, 5% null": (
        lambda s: drain(sg.score_batches(s.named, s.holed_path)),
        PLAIN,
        plain_score,
        {"within": 10},
    ),
    **{
        f"proba {kind.upper()}, 5% NaN": (
            lambda s, kind=kind: getattr(s, kind).predict_proba(s.holed),
            "complete rows",
            lambda s, kind=kind: getattr(s, kind).predict_proba(s.X),
            {"within": 10},
        )
        for kind in ("lda", "qda", "nb")
    },
    "fit, Hive folders": (lambda s: sg.fit(s.hive, "label"), PLAIN, plain_fit),
    "fit, filter on 1 of 8 partitions": (
        lambda s: sg.fit(s.hive, "label", filters=[("day", "=", 3)]),
        PLAIN,
        plain_fit,
    ),
    "fit, filter on half of the rows": (
        lambda s: sg.fit(s.path, "label", filters=[("x0", ">", 0)]),
        PLAIN,
        plain_fit,
    ),
    "fit, state=": (
        lambda s: sg.fit(s.path, "label", state=s.folder / "a.gda", rebuild=True),
        PLAIN,
        plain_fit,
    ),
    "fit, state= with nothing new": (
        lambda s: sg.fit(s.path, "label", state=s.folder / "b.gda"),
        PLAIN,
        plain_fit,
    ),
    "fit, an Arrow stream": (
        lambda s: sg.fit(s.table.to_reader(1 << 16), "label"),
        PLAIN,
        plain_fit,
    ),
    "fit NB, weights": (
        lambda s: sg.fit(s.X, s.y, "nb", weights=s.weights),
        SKLEARN,
        lambda s: GaussianNB().fit(s.X, s.y, s.weights),
    ),
    "fit, shrinkage='auto'": (
        lambda s: sg.fit(s.X, s.y, shrinkage="auto"),
        SKLEARN,
        lambda s: LDA("lsqr", "auto").fit(s.X, s.y),
    ),
    "fit, pooling and shrinkage": (
        lambda s: sg.fit(s.X, s.y, pooling=0.5, shrinkage=0.1, unbiased=True),
        SKLEARN,
        lambda s: QDA(solver="eigen", shrinkage=0.1).fit(s.X, s.y),
    ),
    "fit, 8 categorical columns": (
        lambda s: sg.fit(s.levels, s.y, "nb", categorical=[f"x{j}" for j in range(8)]),
        SKLEARN,
        lambda s: CategoricalNB().fit(s.levels, s.y),
    ),
    "proba, 8 categorical columns": (
        lambda s: s.categorical[0].predict_proba(s.levels),
        SKLEARN,
        lambda s: s.categorical[1].predict_proba(s.levels),
    ),
    "subtract, decay, select and solve": (
        lambda s: sg.Model((s.stats - s.half).decay(0.5).select(["x0", "x5"])),
        "refitting in scikit-learn",
        lambda s: LDA("lsqr").fit(s.X[1::2, [0, 5]], s.y[1::2]),
    ),
    "predict, costs and priors": (
        lambda s: sg.Model(s.stats, priors="uniform", costs=1 - np.eye(10)).predict(s.X),
        SKLEARN,
        lambda s: (s.peer.predict_proba(s.X) @ (1 - np.eye(10))).argmin(axis=1),
    ),
    "predict, n_components=2": (
        lambda s: sg.Model(s.stats, n_components=2).predict(s.X),
        SKLEARN,
        lambda s: s.peer.predict(s.X),
    ),
    "transform": (lambda s: s.lda.transform(s.X), SKLEARN, lambda s: s.peer.transform(s.X)),
    "log_density, QDA": (
        lambda s: s.qda.log_density(s.X),
        "SciPy",
        lambda s: logsumexp(densities(s), axis=0),
    ),
    "mahalanobis, QDA": (lambda s: s.qda.mahalanobis(s.X), "NumPy", distances),
    "sample, QDA": (lambda s: s.qda.sample(len(s.y)), "NumPy, class by class", sample),
    "score_batches, top_k=3": (
        lambda s: drain(sg.score_batches(s.named, s.path, top_k=3)),
        PLAIN,
        plain_score,
    ),
    "score_batches, an Arrow table": (
        lambda s: drain(sg.score_batches(s.named, s.table)),
        "the exported SQL in DuckDB",
        run_sql,
    ),
    **{
        f"{wrapper.__name__}.fit": (
            lambda s, wrapper=wrapper: wrapper().fit(s.X, s.y),
            CORE,
            lambda s, kind=kind: sg.fit(s.X, s.y, kind),
            {"within": 1.2},
        )
        for wrapper, kind in ((StreamingLDA, "lda"), (StreamingQDA, "qda"), (StreamingNB, "nb"))
    },
    "StreamingLDA.predict_proba": (
        lambda s: s.wrapped.predict_proba(s.X),
        CORE,
        lambda s: s.lda.predict_proba(s.X),
        {"within": 1.2},
    ),
    "evaluate": (lambda s: sg.evaluate(s.lda, s.X, s.y), SKLEARN, sklearn_metrics),
    "tune, 16 candidates, 5 folds": (
        lambda s: sg.tune(
            s.X, s.y, grid={"pooling": [1, 0], "shrinkage": SHRINKAGES, "shrink_to": "identity"}
        ),
        "GridSearchCV(n_jobs=2)",
        grid_search,
        {"faster": 10},
    ),
    "leave_one_out, LDA, Parquet": (
        lambda s: drain(sg.leave_one_out(s.named, s.path, "label")),
        "score_batches",
        plain_score,
        {"within": 3},
    ),
    **{
        f"leave_one_out, {kind.upper()}, array": (
            lambda s, kind=kind: drain(sg.leave_one_out(getattr(s, kind), s.X, s.y)),
            "score_batches",
            lambda s, kind=kind: drain(sg.score_batches(getattr(s, kind), s.X)),
            {"within": 3},
        )
        for kind in ("lda", "qda")
    },
    "scan and select_features": (
        lambda s: sg.select_features(sg.scan(s.X, s.y), 10),
        "scikit-learn's univariate F",
        lambda s: f_classif(s.X, s.y),
    ),
}


@pytest.fixture(scope="module")
def setup(scaled, tmp_path_factory):
    yield Setup(scaled(1_000_000), folder := tmp_path_factory.mktemp("features"))
    shutil.rmtree(folder)


@pytest.mark.parametrize("ours", [True, False], ids=[US, "peer"])
@pytest.mark.parametrize("case", CASES)
def test_features(measure, setup, case, ours):
    our_job, peer, peer_job, *target = CASES[case]
    who, job = (US, our_job) if ours else (peer, peer_job)
    measure("Other features, 1,000,000 × 32 × 10", case, who, lambda: job(setup), **dict(*target))
