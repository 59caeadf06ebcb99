"""Label tables: their formats, their columns, and what each column means."""
