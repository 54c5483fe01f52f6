"""Whose turn it is: a pure state machine, and the listener that feeds it."""
