"""One module for each command, as Python calls it. Start with training.py."""
