"""The page of `ps4 serve`."""
