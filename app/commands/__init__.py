"""The operator's subcommands. They work beside a running service, and import what is heavy only when they run."""
