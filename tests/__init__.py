"""A package, since a test dependency installs one of this name that would be found first."""
