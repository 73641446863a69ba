# One image for coordinators and workers. docs/how-to/containers.md shows how to add a job's dependencies.
ARG RUST_IMAGE=rust:1.95.0-slim-trixie
ARG DEBIAN_IMAGE=debian:13.1-slim

FROM ${RUST_IMAGE} AS build
COPY . /source
RUN cargo install --locked --path /source --root /usr/local --target-dir /tmp/target && rm -r /tmp/target

FROM ${DEBIAN_IMAGE} AS system
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates mawk python3 tini wget \
    && rm -r /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home jetmill

FROM system
COPY --from=build /usr/local/bin/jetmill /usr/local/bin/
# A number, so that Kubernetes can see that it is not root.
USER 10001
WORKDIR /home/jetmill
# The init reaps whatever a task's commands orphan.
ENTRYPOINT ["tini", "--", "jetmill"]
CMD ["--help"]
