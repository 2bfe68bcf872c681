"""Everything durable: tables, queries by feature, the log and workspaces."""
