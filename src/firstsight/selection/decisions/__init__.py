"""Setting the decision from held-out answers. Nothing is fitted again."""
