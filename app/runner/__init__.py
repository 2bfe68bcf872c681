"""Takes a run from acceptance to its one result."""
