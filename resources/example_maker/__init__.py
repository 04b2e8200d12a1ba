"""What make_example.py and make_detector.py need. It is not part of the installed package."""
