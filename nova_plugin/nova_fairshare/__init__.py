"""Fair sharing and a queue for OpenStack clouds that are always full."""
