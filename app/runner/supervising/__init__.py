"""One attempt at a run: its worker, its model requests, its callbacks and its writes."""
