"""The posterior of the predictor form, (1 - A) y = B u + white noise: its poles, responses and predictions."""
