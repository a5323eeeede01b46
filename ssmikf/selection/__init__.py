"""Settling whatever the user left automatic: one score, one loop, and a file for each kind of proposal."""
