"""The work behind the commands, callable from Python."""
