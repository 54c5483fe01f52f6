"""The input stage: what is done to the caller's sound before anything listens to it."""
