"""`kafa bench`: how fast the environments run."""
