section: libs
description: |
  Darter's stand-ins for libibverbs, librdmacm and DAT 2.0
  These C libraries give RDMA over shared memory, TCP and UDP. They lie
  outside the loader's path, so a program gets them only under darter run,
  by a line in dat.conf, or when it is linked with them.
overrides:
  deb:
    depends: ["libc6 (>= ${GLIBC})"]
  rpm:
    depends: ["glibc >= ${GLIBC}"]
