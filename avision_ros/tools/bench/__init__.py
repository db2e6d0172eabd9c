"""The benchmarks that `avision bench` runs on live nodes."""
