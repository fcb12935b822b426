"""Running the core on DataFrames. Every RDD, cache and broadcast is in this package."""
