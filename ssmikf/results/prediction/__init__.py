"""Predictions, simulations and residuals of a fit, for its own rows or for others."""
