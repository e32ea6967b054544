"""From Python to the processor: compiling, vectors and threads."""
