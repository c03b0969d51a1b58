"""A whole OpenStack of real processes on loopback: `make cloud` and `make cloud-down`."""
