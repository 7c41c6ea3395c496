"""The Python interface. `searchtrace/__init__.py` says which of its names are public."""
