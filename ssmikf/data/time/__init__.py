"""Stamps, their grid, and periods and durations on it."""
