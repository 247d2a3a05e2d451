"""The record of what the server answered, and of how it explored."""

from clipsize.decision_log.records import FILE_PATTERN, HEADER_LINE, DecisionLog, Logged, is_decision_log

__all__ = ["FILE_PATTERN", "HEADER_LINE", "DecisionLog", "Logged", "is_decision_log"]
