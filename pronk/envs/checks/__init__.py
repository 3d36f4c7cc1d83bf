"""Guards against environments that hang, exit, fail to close or hide state in a wrapper."""
