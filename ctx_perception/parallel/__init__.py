"""Running jobs in many processes, and resuming them."""
