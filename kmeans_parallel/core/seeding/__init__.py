"""Initial centers: k-means||, its rivals, and the steps that follow it on the driver."""
