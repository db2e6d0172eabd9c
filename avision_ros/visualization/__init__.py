"""Drawings, videos and reports."""
