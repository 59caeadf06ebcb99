"""The flags of a run. They come alike from the command line, from Python and from run.json."""
