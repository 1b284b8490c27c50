"""One reader for each keypoint file format."""
