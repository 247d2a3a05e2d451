"""One module for each subcommand. Each imports its work inside the function, so that `--help` is instant."""
