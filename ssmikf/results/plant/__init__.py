"""Validation, models to tune with, and frequency responses, with units and labels."""
