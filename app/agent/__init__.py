"""The agent loop and its tools. It runs in the worker and reaches the world only through a Host."""
