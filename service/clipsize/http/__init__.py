"""The HTTP service. `supervisor.serve` starts it; docs/operations.md describes its processes."""
