# From the repository's root: docker build -f docs/deploy/Dockerfile -t tickhost .

FROM rust:1-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked -p tickhost

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 tickhost \
    && useradd --uid 10001 --gid 10001 --no-create-home --shell /usr/sbin/nologin tickhost \
    && install -d -o tickhost -g tickhost -m 0700 /var/cache/tickhost /var/lib/tickhost
COPY --from=build /src/target/release/tickhost /usr/local/bin/tickhost

# A number, so that an orchestrator can tell that it is not root.
USER 10001:10001
ENV TICKHOST_LISTEN=0.0.0.0:7470 \
    TICKHOST_CACHE=/var/cache/tickhost \
    TICKHOST_NEW_TOKEN_FILE=/var/lib/tickhost/admin-token
EXPOSE 7470
ENTRYPOINT ["tickhost"]
CMD ["serve"]
