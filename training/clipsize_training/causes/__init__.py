"""What drives what in a table of series: five methods with one kind of result."""

from clipsize_training.causes.cross_correlation import CrossCorrelation, xcorr
from clipsize_training.causes.f_tests import granger, lasso
from clipsize_training.causes.lagged_graph import graph
from clipsize_training.causes.network import neural
from clipsize_training.causes.result import Causes, Edge

__all__ = ["Causes", "CrossCorrelation", "Edge", "granger", "graph", "lasso", "neural", "xcorr"]
