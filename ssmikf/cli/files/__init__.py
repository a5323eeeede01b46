"""Series from users' files."""
