"""The command line: arguments, printing, and the commands that are about one format."""
