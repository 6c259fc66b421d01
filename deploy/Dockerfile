# Build from the repository's root: docker build -f deploy/Dockerfile -t nextclick:0.1.0 .

FROM python:3.11-slim-bookworm AS base
ENV PATH=/opt/nextclick/bin:$PATH COMPILED=/opt/nextclick/compiled NUMBA_CPU_FEATURES=""

# numba keys its cache by processor. Naming a family lets every machine use what the builder compiled.
FROM base AS base-amd64
ARG CPU=x86-64-v3
ENV NUMBA_CPU_NAME=$CPU

FROM base AS base-arm64
ENV NUMBA_CPU_NAME=generic

# hadolint ignore=DL3006
FROM base-$TARGETARCH AS build
WORKDIR /source
COPY . .
# hadolint ignore=DL3013
RUN python -m venv /opt/nextclick \
    && pip install --no-cache-dir --no-deps --requirement deploy/requirements.lock . \
    && pip check \
    && NUMBA_CACHE_DIR=$COMPILED python deploy/warm.py \
    && chmod -R a+rX "$COMPILED"

# hadolint ignore=DL3006
FROM base-$TARGETARCH
COPY --from=build /opt/nextclick /opt/nextclick
COPY --chmod=755 deploy/entrypoint.sh /usr/local/bin/entrypoint.sh
RUN useradd --uid 10001 --user-group --home-dir /data nextclick \
    && install -d -o nextclick -g nextclick /data /data/snapshots
USER 10001:10001
WORKDIR /data
ENV NUMBA_CACHE_DIR=/tmp/compiled NEXTCLICK_SNAPSHOTS=/data/snapshots
EXPOSE 8000 9464
ENTRYPOINT ["entrypoint.sh"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]
