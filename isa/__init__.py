"""Instructions, the machine description and program formats, of which ENF is one."""
