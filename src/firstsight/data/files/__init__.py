"""Finding image files: under a folder, and from the names that a table gives them."""
