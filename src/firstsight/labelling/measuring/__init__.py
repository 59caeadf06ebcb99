"""The blind sample, and what it measures: the accuracy, the shares, and when to stop."""
