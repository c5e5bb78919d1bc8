"""Benchmarks strategies against each other: many searches at equal cost, and a verdict on them."""
