"""From many models to one list: candidates, features, the blender and its training."""
