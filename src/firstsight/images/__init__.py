"""The images, known by their content: their features and their relatives, but no labels."""
