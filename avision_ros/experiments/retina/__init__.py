"""The retina paper: its CNN experiment, the foveated link and speed."""
