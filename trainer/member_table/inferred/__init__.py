"""The trainer for a member with no gauge. Its table has a row for each window of the other sensors."""
