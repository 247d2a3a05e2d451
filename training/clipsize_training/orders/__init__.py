"""The order table: books at a decision, a size, and what followed."""
