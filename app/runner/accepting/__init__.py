"""Checks a run's request, settles its plan and queues it."""
