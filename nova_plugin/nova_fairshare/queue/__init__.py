"""The queue service: runs the rounds and carries out their plans."""
