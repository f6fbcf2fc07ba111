"""The `tf1-restore` command, one file per subcommand."""
