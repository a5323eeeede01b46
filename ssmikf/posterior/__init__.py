"""What follows from a fit: mixtures, responses, predictions, checks and draws."""
