"""The long-running processes: the learner and the trainer."""
