"""What a model is worth: on recorded books (the backtest), and on logged decisions."""
