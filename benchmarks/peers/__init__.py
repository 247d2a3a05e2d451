"""What a user would build instead: the same job in plain NumPy, hosted on FastAPI or on mosec."""
