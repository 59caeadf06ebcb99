"""A folder as DATA: its class folders, its split folders and the tables in it."""
