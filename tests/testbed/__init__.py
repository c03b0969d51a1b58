"""The clouds that the tests, the benchmarks and the demo run on."""
