"""The parts of gogpu.search."""
