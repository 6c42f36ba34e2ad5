# The CPU image.
FROM python:3.11.9-slim-bookworm AS runtime
WORKDIR /usr/src/gpuloss
COPY pyproject.toml README.md ./
COPY docker docker
COPY kernels kernels
COPY gpuloss gpuloss
RUN python -m venv /opt/gpuloss
RUN /opt/gpuloss/bin/pip install --no-cache-dir --constraint docker/constraints.txt ".[plot]"
# Any user id works. Where /tmp is read-only too, compiled code is simply not cached.
ENV PATH=/opt/gpuloss/bin:$PATH HOME=/tmp GPULOSS_CACHE_DIR=/tmp/gpuloss TMPDIR=/dev/shm MPLCONFIGDIR=/dev/shm/matplotlib
WORKDIR /data
USER 10001:10001
ENTRYPOINT ["gpuloss"]
CMD ["--help"]

FROM runtime AS test
USER root
ENV TMPDIR=/tmp
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev && rm -rf /var/lib/apt/lists/*
COPY --chown=10001:10001 . /source
WORKDIR /source
RUN pip install --no-cache-dir --constraint docker/constraints.txt ".[test-base]"
USER 10001:10001
ENTRYPOINT ["pytest"]
CMD []

# The last stage is what a build without --target gives.
FROM runtime
