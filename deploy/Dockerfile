# From the top of the checkout: docker build --file deploy/Dockerfile --tag localhost/wasmcontroller:0.1.0 .
FROM docker.io/library/rust:1.95-bookworm AS build
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv
WORKDIR /source
COPY . .
RUN cargo build --release --locked
# Only the engine is kept. Compiled code is for one CPU, so each Pod makes its own.
RUN engine="$(target/release/wasmcontroller engine install python)" \
    && install -D --mode=0644 --target-directory=/image/usr/local/share/wasmcontroller/engines "$engine" \
    && install -D --strip --target-directory=/image/usr/local/bin target/release/wasmcontroller \
    && mkdir /empty

# glibc, libgcc and the CA certificates, with no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /image/ /
COPY --from=build --chown=65532:65532 /empty /var/cache/wasmcontroller
# The engine is outside the cache, so that a volume there does not hide it.
ENV WASMCONTROLLER_CACHE_DIR=/var/cache/wasmcontroller
ENV WASMCONTROLLER_ENGINE_DIR=/usr/local/share/wasmcontroller/engines
# A number, so that the kubelet can check runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/wasmcontroller"]
CMD ["run"]
