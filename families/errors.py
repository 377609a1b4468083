"""The errors that a user is meant to read."""


class InputError(Exception):
    """The input cannot be used. The message names the file, the place and the remedy. Exit status 2."""


class RunError(Exception):
    """The input was usable but the run cannot finish, as when a shadow diverges. Exit status 1."""
