"""Where results go, and the files that hold them."""
