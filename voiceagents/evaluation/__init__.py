"""Simulated callers, and checks on what the agent did."""
