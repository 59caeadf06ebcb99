"""The quick model, its guesses, and which photos are most worth asking about."""
