"""Tests on a cloud of real processes. `make test-system` starts and stops it."""
