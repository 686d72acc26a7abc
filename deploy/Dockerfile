# From the repository's root: docker build -f deploy/Dockerfile -t localhost/npuc:0.1.0 .
FROM docker.io/library/python:3.12 AS wheel
COPY . /source
# This image has the C compiler that the native kernels need.
RUN pip wheel --no-deps -w /wheel /source

FROM docker.io/library/python:3.12-slim
COPY --from=wheel /wheel /wheel
RUN pip install --no-cache-dir "$(echo /wheel/*.whl)[serve,k8s,redis,foreign]" && rm -r /wheel
ENV HOME=/tmp
USER 65532:65532
ENTRYPOINT ["npuc"]
