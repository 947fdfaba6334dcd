FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked && scripts/rootfs.sh /rootfs target/release/plimsoll

# scripts/image.sh builds this stage alone, around a binary built outside Docker.
FROM scratch
COPY --from=build /rootfs /
USER 65532:65532
ENTRYPOINT ["/bin/plimsoll"]
