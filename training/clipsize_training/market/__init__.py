"""Market data: each vendor's files, turned into our books and trades."""
