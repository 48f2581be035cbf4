"""The `relight` command: its options, the files that it reads and writes, and the work on each file."""
