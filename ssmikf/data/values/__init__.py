"""What a column holds: numbers, categories, and codes for what is missing."""
