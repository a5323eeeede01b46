"""A likelihood and a posterior at given hyperparameters."""
