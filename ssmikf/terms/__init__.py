"""What is observed: lagged inputs, transients, regressors and noise, in standardized units."""
