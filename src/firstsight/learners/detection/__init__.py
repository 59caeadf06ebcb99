"""Learning a detector of defects from good images alone."""
