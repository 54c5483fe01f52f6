"""The certificates that connections trust."""

import ssl
import sys
from functools import cache

import truststore


@cache
def tls_context() -> ssl.SSLContext:
    """The system's own. The first call reads them, which takes tens of milliseconds."""
    if sys.platform == "darwin":  # python.org's build knows no roots until a script has been run
        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return ssl.create_default_context()
