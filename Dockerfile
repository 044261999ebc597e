# Builds for the builder's own architecture, amd64 or arm64. Both stages are Debian 12, so that their glibc agrees.
FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --no-default-features

# glibc, libgcc and CA certificates, with no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /source/target/release/fleetwright /fleetwright
COPY LICENSE NOTICE /
# By number, so that the kubelet can tell that it is not root.
USER 65532:65532
EXPOSE 8080 8081
ENTRYPOINT ["/fleetwright"]
CMD ["run"]
