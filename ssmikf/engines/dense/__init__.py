"""The cross-check, with every matrix written out."""
