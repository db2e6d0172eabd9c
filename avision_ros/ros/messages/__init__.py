"""Conversion between the library's records and standard ROS messages."""
