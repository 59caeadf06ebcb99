"""A run and its folder: what is written there, and what is read back."""
