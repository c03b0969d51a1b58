"""What the commands, the REST API and the metrics show."""
