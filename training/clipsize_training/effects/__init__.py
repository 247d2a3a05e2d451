"""Treatment effects on any table, as scikit-learn-style estimators: `fit(X, y, treatment)`."""

from clipsize_training.effects.dose import DoseResponse
from clipsize_training.effects.learners import SLearner, TLearner, XLearner
from clipsize_training.effects.matching import PropensityMatching
from clipsize_training.effects.naive import DifferenceInMeans

__all__ = ["DifferenceInMeans", "DoseResponse", "PropensityMatching", "SLearner", "TLearner", "XLearner"]
