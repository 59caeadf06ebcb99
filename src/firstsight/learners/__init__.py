"""From training images to a model. `learner.py` is the interface, and each kind has a file."""
