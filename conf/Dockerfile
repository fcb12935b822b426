# An image for Kubernetes, built from the repository's root after scripts/bundle:
#   docker build --file conf/Dockerfile --tag REGISTRY/kmeans-parallel .
#
# Spark's Python images have Python 3.10, which is too old, so the bundle's own Python goes in.
FROM spark:4.3.0-scala2.13-java21-ubuntu

ADD dist/environment.tar.gz /opt/environment/
COPY jobs/ conf/example.toml /opt/kmeans-parallel/
ENV PYSPARK_PYTHON=/opt/environment/bin/python
