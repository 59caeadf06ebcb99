"""The built-in vision transformers, from the publishers' weights to plain arrays."""
