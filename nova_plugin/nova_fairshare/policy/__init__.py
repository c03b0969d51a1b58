"""The operator's policy file, and the names in it."""
