"""The closed loop on simulated tables, and the fixed camera on real frames."""
