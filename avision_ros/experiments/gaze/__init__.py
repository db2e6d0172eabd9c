"""The experiments of Lanihun et al., and the benchmark of the evolution kernel."""
