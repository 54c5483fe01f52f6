"""Optional features. Each reaches a turn through `session/interfaces.py` or a `TurnClaim`."""
