"""Finding defects from good images alone, by each patch's distance from the nearest good one."""
