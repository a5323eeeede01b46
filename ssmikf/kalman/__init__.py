"""Gaussian Markov chains and the compiled recursions that run along them."""
