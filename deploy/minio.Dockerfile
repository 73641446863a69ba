# MinIO for compose.yaml. Its makers no longer publish images, so this wraps conda-forge's build: the one
# that the tests run.
ARG MICROMAMBA_IMAGE=mambaorg/micromamba:2.0.5
ARG DEBIAN_IMAGE=debian:13.1-slim

FROM ${MICROMAMBA_IMAGE} AS build
RUN micromamba create --yes --prefix /tmp/minio --channel conda-forge minio-server=2025.01.20.14.49.07

FROM ${DEBIAN_IMAGE} AS system
RUN apt-get update && apt-get install --yes --no-install-recommends wget && rm -r /var/lib/apt/lists/*

FROM system
COPY --from=build /tmp/minio/bin/minio /usr/local/bin/
RUN mkdir /data && chown 10001 /data
USER 10001
ENV HOME=/tmp
