"""What the operating system gives a run: cores, memory and signals."""
