"""From an image to an answer. `model.py` is the interface, and each kind has a place of its own."""
