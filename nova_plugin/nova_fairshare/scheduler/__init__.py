"""What the filter does inside nova-scheduler."""
