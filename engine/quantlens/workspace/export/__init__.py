"""Writing a planned model, and checking it on the runtime before it replaces anything."""
