"""Keller & Lohan's experiments, and the recogniser's accuracy and speed."""
