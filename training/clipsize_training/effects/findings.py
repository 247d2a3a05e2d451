"""A method fitted to a study, and its answer: for JSON, for reading, and row by row."""

from dataclasses import asdict
from typing import Any

import numpy as np

from clipsize.arrays import Floats
from clipsize_training.effects.dose import DoseResponse
from clipsize_training.effects.estimator import YesOrNo
from clipsize_training.effects.learners import MetaLearner, SLearner, TLearner, XLearner
from clipsize_training.effects.matching import PropensityMatching
from clipsize_training.effects.naive import DifferenceInMeans
from clipsize_training.effects.order_table import COSTS
from clipsize_training.effects.study import Study
from clipsize_training.tables import find_column

Findings = dict[str, Any]
POOR_OVERLAP = 0.2  # the share of an arm with no like in the other
POOR_BALANCE = 0.25  # pooled standard deviations: the usual limit
FEW_EFFECTIVE_ROWS = 0.1  # of all rows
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


def of(estimator: YesOrNo | DoseResponse, study: Study) -> Findings:
    return {
        "treatment": study.treatment,
        "outcome": study.outcome,
        **(_of_dose(estimator) if isinstance(estimator, DoseResponse) else _of_yes_or_no(estimator, study)),
        "features": study.features,
        "rows": study.rows.height,
        "dropped": study.dropped,
        "time": study.time,
        "notes": study.notes,
    }


def _of_yes_or_no(estimator: YesOrNo, study: Study) -> Findings:
    averages, treatment = estimator.averages(), study.rows[study.treatment]
    treated = int((treatment == treatment.max()).sum())
    found: Findings = {
        "ate": averages.ate.value,
        "att": averages.att.value,
        "std_error": averages.ate.std_error,
        "att_std_error": averages.att.std_error,
        "ate_interval": averages.ate.interval(),
        "att_interval": averages.att.interval(),
        "treated": treated,
        "controls": len(treatment) - treated,
        "warnings": [],
    }
    if isinstance(estimator, PropensityMatching | MetaLearner):
        overlap = estimator.overlap_
        found["overlap"] = asdict(overlap)
        for share, arm, harmed in (
            (overlap.controls_outside, "controls are less likely to be treated than any treated row", "ATE"),
            (overlap.treated_outside, "treated are likelier to be treated than any control", "ATT and ATE"),
        ):
            if share > POOR_OVERLAP:
                found["warnings"].append(
                    f"Poor overlap: {share:.0%} of the {arm}. Do not trust the {harmed}."
                )
    if isinstance(estimator, PropensityMatching):
        found["unmatched"] = int((~estimator.matched_).sum())
        found["balance"] = [asdict(balance) for balance in estimator.balance_]
        if uneven := [balance.feature for balance in estimator.balance_ if abs(balance.after) > POOR_BALANCE]:
            found["warnings"].append(f"Matching leaves the groups unlike in: {', '.join(uneven)}.")
    return found


def _of_dose(estimator: DoseResponse) -> Findings:
    curve, weights = estimator.average_curve(), estimator.weights_
    effective = float(weights.sum() ** 2 / (weights @ weights))
    found: Findings = {
        "dose": estimator.doses_,
        "response": curve.value,
        "response_low": curve.low,
        "response_high": curve.high,
        "best_dose": estimator.best_dose_,
        "goal": estimator.goal,
        "reference_dose": estimator.reference_,
        "effective_rows": effective,
        "warnings": [],
    }
    if effective < FEW_EFFECTIVE_ROWS * len(weights):
        found["warnings"].append(
            f"The weights are so uneven that they leave, in effect, {effective:,.0f} rows."
        )
    if estimator.degree is not None:
        found["coefficients"] = dict(
            zip(["constant", *estimator.encoding_.names], estimator.coef_.T, strict=True)
        )
    return found


def row_by_row(estimator: YesOrNo | DoseResponse, study: Study) -> dict[str, Floats]:
    features = study.feature_table
    if isinstance(estimator, DoseResponse):
        effect, best = estimator.effect(features, study.rows[study.treatment]), estimator.best_dose(features)
        return {
            "effect": effect.value,
            "effect_low": effect.low,
            "effect_high": effect.high,
            "best_dose": best,
        }
    columns = {"effect": estimator.effects_}
    if isinstance(estimator, PropensityMatching):
        columns["propensity"] = estimator.propensity_
    if isinstance(estimator, MetaLearner):
        columns["effect_low"], columns["effect_high"] = estimator.predict_interval(features)
    return columns


def describe(found: Findings) -> list[str]:
    lines = [
        f"Effect of {found['treatment']} on {found['outcome']} ({found['method']}, {found['rows']:,} rows)"
    ]
    if found["dropped"]:
        lines.append("Dropped: " + ", ".join(f"{count:,} {why}" for why, count in found["dropped"].items()))
    lines.append("Adjusted for: " + (", ".join(found["features"]) or "nothing"))
    if found["time"]:
        lines.append(f"Rows are ordered by {found['time']}, and the errors allow for shared noise.")
    return lines + (_curve_lines(found) if "dose" in found else _average_lines(found))


def _average_lines(found: Findings) -> list[str]:
    lines = [f"{found['treated']:,} treated, {found['controls']:,} controls", ""]
    lines.append(f"{'':22}{'effect':>12}{'std error':>12}   95% interval")
    for label, name, error in (
        ("All rows (ATE)", "ate", "std_error"),
        ("Treated rows (ATT)", "att", "att_std_error"),
    ):
        low, high = found[f"{name}_interval"]
        lines.append(f"{label:22}{found[name]:12.5g}{found[error]:12.4g}   {low:.5g} to {high:.5g}")
    if "overlap" in found:
        lines += ["", f"Overlap: {found['overlap']['shared']:.2f} (1 is alike, 0 is apart)"]
    if "balance" in found:
        lines += [f"Unmatched rows: {found['unmatched']:,}", ""]
        lines.append(f"{'Standardised difference':30}{'before':>10}{'after (ATT)':>13}{'after (ATE)':>13}")
        lines += [
            "{feature:30}{before:10.3f}{after:13.3f}{after_ate:13.3f}".format(**row)
            for row in found["balance"]
        ]
    return lines


def _curve_lines(found: Findings) -> list[str]:
    lines = ["", f"{'dose':>12}{'response':>12}   95% interval"]
    for point in np.unique(np.linspace(0, len(found["dose"]) - 1, 11).round().astype(int)):
        dose, value, low, high = (
            found[key][point] for key in ("dose", "response", "response_low", "response_high")
        )
        lines.append(f"{dose:12.5g}{value:12.5g}   {low:.5g} to {high:.5g}")
    return [*lines, "", f"Best dose within the evidence ({found['goal']} response): {found['best_dose']:.5g}"]
