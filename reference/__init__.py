"""Reference implementations and data loaders that both the tests and the benchmarks compare against."""
