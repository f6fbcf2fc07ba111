from tf1_restore.operations.arguments.command_line import Arguments as Arguments, Parser as Parser
