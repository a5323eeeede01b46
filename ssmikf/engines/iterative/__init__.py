"""Conjugate gradients, for any number of lags."""
