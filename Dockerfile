# The image of scripts/image, for systems other than Debian. It is built for the builder's own architecture.
# No test runs this file, since the tests run where no container builder does.
FROM debian:13 AS build
WORKDIR /source
COPY scripts scripts
RUN scripts/setup build
COPY . .
RUN meson setup build && ninja -C build programs && packaging/stage-image build/src/kubelet-gate /image

FROM scratch
COPY --from=build /image /
LABEL org.opencontainers.image.title=kubelet-gate
ENV PATH=/usr/bin
USER 65532:65532
ENTRYPOINT ["/usr/bin/kubelet-gate"]
CMD ["--help"]
