"""A slow quantity, such as fish weight: a trend, and an LSTM on windows of noisy sensors."""
