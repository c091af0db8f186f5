"""Programs to run with `python -m`, read and copy. Their names are not part of the API."""
