"""What the conductor and the queue service both know of a parked request."""
