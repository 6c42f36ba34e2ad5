"""The ``gpuloss`` command: reading users' files, and printing."""
