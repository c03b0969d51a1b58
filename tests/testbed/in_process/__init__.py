"""A real Nova and Placement in one process, for the demo and the functional tests."""
