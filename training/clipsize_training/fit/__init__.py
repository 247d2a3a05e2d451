"""From an order table to a model. `training.py` is the way in."""
