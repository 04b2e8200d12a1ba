"""The second example: a detector of washers, nuts and bolts."""
