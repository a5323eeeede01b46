"""What offers neighbours of the best candidate: a file for each kind of idea."""
