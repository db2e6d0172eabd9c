"""Service servers and callers, with their request and reply types."""
