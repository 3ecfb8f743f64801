"""A pytest plugin that puts the estimators in the place of scikit-learn's, for its own tests."""

from sklearn import discriminant_analysis, naive_bayes

from streamgda.sklearn import StreamingLDA, StreamingNB, StreamingQDA

discriminant_analysis.LinearDiscriminantAnalysis = StreamingLDA
discriminant_analysis.QuadraticDiscriminantAnalysis = StreamingQDA
naive_bayes.GaussianNB = StreamingNB
