"""What each column of a table is, learnt once from the training rows and then applied to every table."""
