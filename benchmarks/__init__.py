"""Benchmarks of uasef-guard. Run ``python -m benchmarks --help``."""
