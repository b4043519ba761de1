"""Finding out what the objects are: outlines are proposed widely, and a classifier chooses."""
