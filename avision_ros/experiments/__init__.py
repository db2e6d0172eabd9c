"""Each paper's protocol, statistics and benchmarks."""
