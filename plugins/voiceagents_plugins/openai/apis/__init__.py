"""The three forms of a chat request. Each has a `PATH`, a `body` and a reader of its `Events`."""
