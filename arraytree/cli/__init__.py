"""The `arraytree` command, one subcommand a file."""
