"""Saved files, pictures and systems. It takes Datasets and plain values."""
