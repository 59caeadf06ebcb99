"""From a file's bytes, or an array, to an upright picture."""
