from tf1_restore.operations.arguments.command_line import sources_of as sources_of
