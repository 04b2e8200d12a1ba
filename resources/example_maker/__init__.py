"""What make_example.py needs. It is not part of the installed package."""
