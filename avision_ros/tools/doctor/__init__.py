"""The checks that `avision doctor` runs on the middleware and on a live robot."""
