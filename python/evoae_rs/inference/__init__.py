"""A trained model at work: applied to files, and exported for other runtimes."""
