"""The panels of the window. Each shows the document, and edits it through its methods."""
