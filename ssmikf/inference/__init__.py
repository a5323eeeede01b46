"""From engines to answers: optimization, selection, bands and checks."""
