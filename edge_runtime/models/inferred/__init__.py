"""A member with no gauge: its strain, window by window, from the other sensors of its node."""
