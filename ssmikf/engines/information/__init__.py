"""The Kalman filter in information form, and the statistics that it reads."""
