"""The models that are off by default. The setting `models` names them."""
