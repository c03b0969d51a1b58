"""The only user of Nova's internals. `checks` names those that have moved."""
