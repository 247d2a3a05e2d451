"""Treatment effects on any table, as scikit-learn-style estimators."""
