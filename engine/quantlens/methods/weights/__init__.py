"""What the methods that fit a layer's weights share."""
