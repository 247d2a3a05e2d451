"""The estimators, by the names that the command gives them."""

from typing import Any

from clipsize_training.effects.dose import DoseResponse
from clipsize_training.effects.learners import SLearner, TLearner, XLearner
from clipsize_training.effects.matching import PropensityMatching
from clipsize_training.effects.naive import DifferenceInMeans
from clipsize_training.effects.order_table import COSTS
from clipsize_training.effects.study import Study
from clipsize_training.tables import find_column

METHODS = {
    "naive": DifferenceInMeans,
    "psm": PropensityMatching,
    "s": SLearner,
    "t": TLearner,
    "x": XLearner,
    "dose": DoseResponse,
}


def fit_study(study: Study, method: str, settings: dict[str, Any]) -> Any:
    """Fit a method, with those of the settings that it takes. Rows in time order get blocks."""
    estimator = METHODS[method]()
    goal = "lowest" if study.outcome in COSTS else "highest"
    settings = {
        "categorical": study.categorical,
        "block_size": "auto" if study.time else 1,
        "goal": goal,
    } | settings
    if "modifiers" in settings:
        settings["modifiers"] = [
            find_column(study.features, name, "The features") for name in settings["modifiers"]
        ]
    estimator.set_params(**{name: settings[name] for name in settings.keys() & estimator.get_params()})
    weights = [study.rows[study.weights]] if study.weights else []
    return estimator.fit(
        study.feature_table, study.rows[study.outcome], study.rows[study.treatment], *weights
    )
