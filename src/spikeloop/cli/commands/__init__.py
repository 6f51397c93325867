"""The subcommands, a module for each job. Their docstrings are the help."""
