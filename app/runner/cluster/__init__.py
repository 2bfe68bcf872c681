"""A node's share of the work: its slots, its heartbeat, and what it tells other nodes."""
