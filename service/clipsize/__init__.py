"""Order sizing after spread, depth, exit and fees."""
