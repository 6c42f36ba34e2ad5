# The CUDA image. CuPy's wheels bring NVRTC and cuBLAS, and the container runtime brings the
# driver (R580 or later), so no CUDA base image is needed. Without --gpus it runs on the CPU.
FROM python:3.11.9-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY docker docker
COPY kernels kernels
COPY gpuloss gpuloss
RUN python -m venv /opt/gpuloss
RUN /opt/gpuloss/bin/pip install --no-cache-dir --constraint docker/constraints.txt ".[plot,cuda13]"

FROM python:3.11.9-slim-bookworm AS base
COPY --from=build /opt/gpuloss /opt/gpuloss
# Any user id works. Where /tmp is read-only too, compiled code is simply not cached.
ENV PATH=/opt/gpuloss/bin:$PATH HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba TMPDIR=/dev/shm
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility CUPY_CACHE_DIR=/tmp CUPY_CACHE_IN_MEMORY=1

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
