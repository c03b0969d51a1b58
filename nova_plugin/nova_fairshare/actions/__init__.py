"""All that the queue service does to running servers: one driver, and a module per verb."""
