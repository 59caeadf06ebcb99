"""The table of labels, the journal of its changes, and merging what a spreadsheet saves."""
