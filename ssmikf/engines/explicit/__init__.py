"""The engines of a design that is written out: weighted Gaussian rows, and the Laplace approximation."""
