"""Image encodings, frame sources, data sets and model files."""
