"""The service's side of the sandbox: it starts workers, watches them and gives them chores."""
