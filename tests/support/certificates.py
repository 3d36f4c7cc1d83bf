"""A certificate authority of the tests' own."""

import trustme

from pronk.runtime.security import Security


class Authority:
    """Keeps ca.crt, and tls.crt and tls.key for `names`, in a new folder."""

    def __init__(self, folder, *names):
        folder.mkdir()
        self.folder = folder
        self.ca, self.certificate, self.key = (folder / n for n in ("ca.crt", "tls.crt", "tls.key"))
        authority = trustme.CA()
        issued = authority.issue_cert(*names)
        authority.cert_pem.write_to_path(self.ca)
        issued.cert_chain_pems[0].write_to_path(self.certificate)
        issued.private_key_pem.write_to_path(self.key)
        self.flags = ["--tls-cert", self.certificate, "--tls-key", self.key, "--tls-ca", self.ca]

    def security(self, token=None, **changes):
        files = {"certificate": self.certificate, "key": self.key, "authority": self.ca}
        return Security(token, **files | changes)
