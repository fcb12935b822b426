import sys

from kmeans_parallel.cli.main import main

sys.exit(main())
