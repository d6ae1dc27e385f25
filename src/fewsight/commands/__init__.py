"""Files in, files out: the work of each command, without its options."""
