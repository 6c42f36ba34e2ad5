# The CPU image.
FROM python:3.11.9-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY docker docker
COPY kernels kernels
COPY gpuloss gpuloss
RUN python -m venv /opt/gpuloss
RUN /opt/gpuloss/bin/pip install --no-cache-dir --constraint docker/constraints.txt ".[plot]"

FROM python:3.11.9-slim-bookworm AS base
COPY --from=build /opt/gpuloss /opt/gpuloss
# Any user id works. Where /tmp is read-only too, compiled code is simply not cached.
ENV PATH=/opt/gpuloss/bin:$PATH HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba TMPDIR=/dev/shm

FROM base AS test
RUN apt-get update && apt-get install -y --no-install-recommends g++ && rm -rf /var/lib/apt/lists/*
COPY --chown=10001:10001 . /source
WORKDIR /source
RUN /opt/gpuloss/bin/pip install --no-cache-dir --constraint docker/constraints.txt ".[test]"
USER 10001:10001
ENV TMPDIR=/tmp
ENTRYPOINT ["pytest"]

FROM base
USER 10001:10001
WORKDIR /data
ENTRYPOINT ["gpuloss"]
CMD ["--help"]
