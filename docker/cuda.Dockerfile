# The CUDA image. CuPy's wheels bring NVRTC and cuBLAS, and the container runtime brings the
# driver (R580 or later), so no CUDA base image is needed. Without --gpus it runs on the CPU.
FROM python:3.11.9-slim-bookworm AS runtime
WORKDIR /usr/src/gpuloss
COPY pyproject.toml README.md ./
COPY docker docker
COPY kernels kernels
COPY gpuloss gpuloss
RUN python -m venv /opt/gpuloss
RUN /opt/gpuloss/bin/pip install --no-cache-dir --constraint docker/constraints.txt ".[plot,cuda13]"
RUN site=/opt/gpuloss/lib/python3.11/site-packages \
    && cp docker/cupy_cache.py "$site" && echo "import cupy_cache" >"$site/cupy_cache.pth"
# Any user id works. Where /tmp is read-only too, compiled code is simply not cached.
ENV PATH=/opt/gpuloss/bin:$PATH HOME=/tmp GPULOSS_CACHE_DIR=/tmp/gpuloss TMPDIR=/dev/shm MPLCONFIGDIR=/dev/shm/matplotlib
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility CUPY_CACHE_DIR=/tmp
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
RUN pip install --no-cache-dir --constraint docker/constraints.txt ".[test,cuda13]"
USER 10001:10001
ENTRYPOINT ["pytest"]
CMD []

# The last stage is what a build without --target gives.
FROM runtime
