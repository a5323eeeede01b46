"""The Kalman filter along the lag axis."""
