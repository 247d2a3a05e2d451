"""Linear regression whose coefficients depend on a dose: y = Σ B[term, feature]·term·feature.

Nothing here knows of markets. Rows are summed into Gram matrices, and everything else works on those.
"""
