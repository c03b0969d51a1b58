"""The programs that an operator runs."""
