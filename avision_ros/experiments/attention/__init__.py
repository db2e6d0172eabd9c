"""The experiments of Heinen & Engel (2009), and this project's own on attention."""
