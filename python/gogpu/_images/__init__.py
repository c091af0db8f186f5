"""The parts of gogpu.images."""
