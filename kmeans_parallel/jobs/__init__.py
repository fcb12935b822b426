"""One module a command. Each takes its options, and returns a dataclass."""
