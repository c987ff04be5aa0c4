"""The live machine as a source. It reads files and asks child processes; it imports no framework and writes nothing."""
