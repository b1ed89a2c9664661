"""The offline comparisons of the source articles."""
