"""The labelling page's journal, from which any reader can restore what a stale copy lost."""
