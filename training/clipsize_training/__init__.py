"""Offline work: market data in; models, backtests and causal estimates out."""
