"""Starts the services, runs a command whose Spark is set up for them, and stops them."""

import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from scripts.platforms.hadoop import Hadoop
from scripts.platforms.packages import connector_settings
from scripts.platforms.s3 import BUCKET, S3

with (
    TemporaryDirectory() as scratch,
    closing(S3(Path(scratch, "s3"))) as s3,
    closing(Hadoop(Path(scratch, "hadoop"))) as hadoop,
):
    settings = connector_settings(Path(scratch, "warehouse")) | s3.settings
    lines = (f"{name} {value}\n" for name, value in settings.items())
    Path(scratch, "spark-defaults.conf").write_text("".join(lines))
    print(f"s3a://{BUCKET}/, {hadoop.url}/ and --master yarn are ready.", file=sys.stderr)
    environment = os.environ | hadoop.environment | {"SPARK_CONF_DIR": scratch}
    sys.exit(subprocess.run(sys.argv[1:] or [os.environ["SHELL"]], env=environment).returncode)
