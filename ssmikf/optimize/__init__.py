"""Maximizing and profiling a likelihood."""
