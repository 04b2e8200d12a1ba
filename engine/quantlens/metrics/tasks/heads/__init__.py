"""The heads of detectors: finding their layout, decoding their boxes, and matching those."""
