"""What is predicted, and all that follows from that. `target.py` says what a target does."""
