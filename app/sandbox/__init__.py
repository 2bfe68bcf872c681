"""Confinement: what a worker can see, call and use, in each tier."""
