# `docker compose up --build`, then open the address that it prints. See docs/rented-gpu.md.
name: gogpu

services:
  labs:
    build:
      context: .
      # Each variable here and below is passed on if it is set, in the shell or in .env.
      args: [CUDA_RELEASE, TORCH_REQUIREMENT]
    image: gogpu-labs
    # The name is local. Without this, Compose would first ask a registry for it.
    pull_policy: build
    # Reaps the processes that kernels and DataLoader workers leave.
    init: true
    ports:
      # Loopback only: Docker's published ports bypass the host's firewall, and a notebook is a shell.
      - "127.0.0.1:8888:8888"
    environment:
      # Without it, Jupyter makes a token.
      - JUPYTER_TOKEN
    # DataLoader workers hand batches over in /dev/shm, and Docker's default is 64 MB.
    shm_size: 8gb
    volumes:
      # Filled from the image once. It keeps edited notebooks and compiled kernels.
      - home:/home/lab
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]

volumes:
  home:
