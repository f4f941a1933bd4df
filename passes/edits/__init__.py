"""What the user asked to change. Each of these runs exactly once."""
