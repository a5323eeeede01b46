"""The statsmodels face: models and their results."""
