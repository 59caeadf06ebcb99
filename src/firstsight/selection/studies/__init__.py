"""What the chosen classifier would do on other data: fewer images, or new series."""
