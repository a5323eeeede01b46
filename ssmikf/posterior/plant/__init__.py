"""What an engineer asks of a fit: its state in a new record, a process model, and its modes."""
