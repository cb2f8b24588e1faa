"""Judge a batch of rows as a whole: `measures` make a `summary` of it, which the training rows' `baseline` compares."""
