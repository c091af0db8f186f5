"""The parts of gogpu.graph."""
