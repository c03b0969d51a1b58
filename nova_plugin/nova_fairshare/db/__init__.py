"""The tables that every controller shares, and the queries on them."""
