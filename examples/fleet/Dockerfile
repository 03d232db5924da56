FROM rust:1.95-bookworm AS build
COPY . /source
RUN cargo install --locked --path /source/crates/greenlit --features fleet --root /usr/local

# Add the toolchains and the agents that your jobs need.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates git tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home greenlit
COPY --from=build /usr/local/bin/greenlit /usr/local/bin/
USER greenlit
WORKDIR /home/greenlit
ENTRYPOINT ["greenlit"]
