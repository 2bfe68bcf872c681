import ssl
import subprocess


def self_signed(pem, name):
    """Writes a key and a certificate for a name such as `DNS:a.test` to `pem`, and returns a server's context."""
    options = f"req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName={name} -keyout -"
    pem.write_bytes(subprocess.check_output(["openssl", *options.split()], stderr=subprocess.DEVNULL))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    return context
