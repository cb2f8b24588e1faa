"""Settings for reading each kind of input. They import nothing heavy, so the command line can list them."""
