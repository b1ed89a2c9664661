"""From many models to one list: candidates, examples, training and tree evaluation."""
