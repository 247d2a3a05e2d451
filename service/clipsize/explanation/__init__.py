"""Why this size, and what would have to change for another."""
