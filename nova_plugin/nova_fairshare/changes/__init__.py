"""What the commands and the API change: waiting requests, terms and bookings."""
