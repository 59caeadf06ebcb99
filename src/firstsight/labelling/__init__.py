"""From a pile of photos to labels: what to show next, and the table that keeps the answers."""
