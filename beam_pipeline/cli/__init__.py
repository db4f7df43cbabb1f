"""The command line. Each command imports only what it needs, so that --help and usage errors are quick."""
