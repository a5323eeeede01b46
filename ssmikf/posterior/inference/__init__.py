"""Tests of an effect, sandwich covariances and contrasts."""
