"""The choices of models beyond a plain FIR, each of which builds on its search."""
