"""The base classes and networks of the torch models whose input is a bag of words."""
