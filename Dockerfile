# The labs in JupyterLab, with gogpu and torch. docs/rented-gpu.md says how to run it.

# torch's newest wheels are for CUDA 13, which needs driver 580. For an older driver, change TORCH_REQUIREMENT too.
ARG CUDA_RELEASE=13.0.2

# A wheel needs the glibc that it was built with, so this system must not be newer than the next stage's.
FROM golang:1.26-bookworm AS wheel

# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3-dev python3-venv \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY Makefile MANIFEST.in README.md pyproject.toml setup.py ./
COPY gogpu gogpu
COPY kernels kernels
COPY pybind pybind
COPY python python
RUN make wheel


FROM nvidia/cuda:${CUDA_RELEASE}-runtime-ubuntu24.04

# Triton and torch.compile need a compiler and Python's headers. NVIDIA's tools serve labs 5 and 8.
# Versions are not pinned, because the distributions delete a package when they replace it.
ARG CUDA_RELEASE
# hadolint ignore=DL3008
RUN major="${CUDA_RELEASE%%.*}" && rest="${CUDA_RELEASE#*.}" && series="${major}-${rest%.*}" \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        g++ python3-dev python3-venv \
        "cuda-gdb-${series}" "cuda-nsight-compute-${series}" "cuda-nsight-systems-${series}" "cuda-sanitizer-${series}" \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --no-log-init --shell /bin/bash --uid 10001 lab \
    && install --directory --owner=lab --group=lab /opt/venv

# The user owns the environment, so that `%pip install` works in a notebook.
USER 10001
WORKDIR /home/lab
ENV PATH=/opt/venv/bin:$PATH

# torch is gigabytes, so it has a layer that a change to gogpu leaves alone.
ARG TORCH_REQUIREMENT=torch
# hadolint ignore=DL3013
RUN python3 -m venv /opt/venv && pip install --no-cache-dir "${TORCH_REQUIREMENT}"

# torch is named again, so that pip cannot replace it to suit another package.
COPY --from=wheel /src/dist /opt/wheel
# hadolint ignore=DL3013
RUN set -- /opt/wheel/gogpu-*.whl && pip install --no-cache-dir "$1[labs,cutlass]" "${TORCH_REQUIREMENT}"

COPY --chown=lab:lab README.md ./
COPY --chown=lab:lab docs docs
COPY --chown=lab:lab notebooks notebooks

# Jupyter makes a token and prints it, unless JUPYTER_TOKEN gives one. It listens on every address of the container,
# so the host decides who can reach it by where it publishes the port.
EXPOSE 8888
CMD ["jupyter", "lab", "--ip=0.0.0.0", "--port=8888", "--no-browser"]
