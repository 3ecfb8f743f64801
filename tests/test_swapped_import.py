"""scikit-learn's own tests, from the installed package, run against the estimators."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]

# The tests that may fail, by the topic of the manual's difference that explains it.
EXPLAINED = {
    "`solver`, `tol`, `store_covariance`": (
        "lda_predict lda_transform lda_store_covariance qda_store_covariance"
    ),
    "`covariance_estimator`": (
        "lda_shrinkage lda_ledoitwolf qda_covariance_estimator qda_ledoitwolf"
    ),
    "error messages": "lda_priors lda_dimension_warning gnb gnb_neg_priors gnb_wrong_nb_priors",
    "float32 input": "lda_dtype_match",
    "singular covariances, one row a class, one class": (
        "qda qda_regularization raises_value_error_on_same_number_of_classes_and_samples "
        "raises_value_error_on_one_sample_per_class"
    ),
    "few rows": "qda_shrinkage_performance",
    "`get_feature_names_out`": "get_feature_names_out",
    "`priors`": "gnb_prior_greater_one",
    "private methods": "gnb_check_update_with_no_data",
    "`partial_fit`, `sample_weight`": "NB_partial_fit_no_first_classes",
}


def test_every_failure_is_a_difference_that_the_manual_lists(tmp_path):
    modules = ["sklearn.tests.test_discriminant_analysis", "sklearn.tests.test_naive_bayes"]
    options = ["-q", "--tb=no", "-rfE", "-p", "tests.swap_estimators", "-p", "no:cacheprovider"]
    chosen = ["-k", "discriminant or gnb or StreamingNB", "-o", f"pythonpath={ROOT}"]
    command = [sys.executable, "-m", "pytest", *options, *chosen, "--pyargs", *modules]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    failed = set(re.findall(r"^(?:FAILED|ERROR) \S*::test_(\w+)", output, re.MULTILINE))
    assert failed <= {name for names in EXPLAINED.values() for name in names.split()}
    assert int(re.search(r"(\d+) passed", output)[1]) >= 34
    manual = (ROOT / "docs" / "scikit-learn.md").read_text()
    assert [topic for topic in EXPLAINED if f"\n| {topic} |" not in manual] == []
