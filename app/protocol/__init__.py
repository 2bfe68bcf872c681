"""The types that cross a boundary: options, log entries and worker frames."""
