"""The ladder of resolutions, and the groups that persist over it."""
