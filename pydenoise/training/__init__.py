"""Training the networks. Only the command line imports this."""
