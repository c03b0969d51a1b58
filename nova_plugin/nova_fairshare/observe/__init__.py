"""Reads Nova and Placement, which are the truth that the ledger follows."""
