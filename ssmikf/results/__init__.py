"""A fit, and the statsmodels results classes over it."""
