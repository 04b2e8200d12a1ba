"""Moving a part of the graph to another order of axes, so that TRANSPOSEs around it cancel."""
