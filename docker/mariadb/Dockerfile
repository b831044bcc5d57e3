# MariaDB for the test suite. tests/run builds it, on a base of its own making if none can be pulled.
ARG BASE=debian:bookworm-slim
FROM ${BASE}

RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends mariadb-server openssl \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb /var/lib/mysql/*

COPY serve certify /usr/local/bin/
EXPOSE 3306
CMD ["serve", "/srv/mariadb", "0.0.0.0", "3306"]
