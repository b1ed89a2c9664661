"""What runs a recommender in production: the learning loop, its meter, training and replicas."""
