"""The child process that holds a model, and the calls that it answers."""
