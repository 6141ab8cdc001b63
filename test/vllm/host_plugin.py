"""The entry point of the tests' platform. vLLM loads it before it can import a platform's base."""


def platform():
    return "host_platform.HostPlatform"
