"""A scripted user at a simulated table, for the demo and the soak test."""
