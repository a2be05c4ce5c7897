# The service, in an image that holds nothing else. From the top of the source tree:
#   docker build -f packaging/Dockerfile -t lidgate .
# A policy that runs programs (MCP servers, command sources) needs an image with them in it.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=dev
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/lidgate/lidgate/internal/cli.version=$VERSION" -o /out/lidgate ./cmd/lidgate \
 && mkdir -p /out/root/var/lib/lidgate /out/root/tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/lidgate /usr/local/bin/lidgate
COPY --from=build --chown=65532:65532 /out/root/ /
USER 65532:65532
ENV PATH=/usr/local/bin LIDGATE_HOME=/var/lib/lidgate LIDGATE_POLICY=/etc/lidgate/lidgate.yaml
VOLUME /var/lib/lidgate
EXPOSE 7400
ENTRYPOINT ["lidgate"]
CMD ["serve", "--listen", "0.0.0.0:7400"]
