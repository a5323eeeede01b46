"""What leaves the package: files, pictures and systems. It takes Datasets and plain values."""
