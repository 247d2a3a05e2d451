"""One budget across many instruments."""
