"""Instructions, the machine description and the ENF container."""
