"""The commands that read a deployment or a model file, and the options that commands share."""
