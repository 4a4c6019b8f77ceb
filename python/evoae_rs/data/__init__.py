"""From a file to scaled matrices: sources, tables, splits and scaling."""
