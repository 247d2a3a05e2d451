"""The compiled core: the one copy of the book walk, the features, the curves, the profit and the search."""
