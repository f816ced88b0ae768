# From the repository's root: docker build -f deploy/Dockerfile -t tidings .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=dev
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/tidings/tidings/internal/cli.Version=$VERSION" -o /tidings ./cmd/tidings

# The program carries its own time zones, so it needs only certificates.
FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /tidings /usr/local/bin/tidings
WORKDIR /etc/tidings
# The key is kept with the config, since one in the home folder would be lost with the container.
ENV TIDINGS_KEY_FILE=/etc/tidings/key
EXPOSE 8480
ENTRYPOINT ["/usr/local/bin/tidings"]
CMD ["run"]
