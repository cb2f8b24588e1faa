"""What is particular to judging pictures."""
