section: net
description: |
  RDMA on adapters, shared memory, TCP and UDP
  Darter is an RDMA stack that needs no adapter, kernel module or root.
  Its command measures transports, copies files, checks hosts and clusters,
  and runs unmodified programs of libibverbs, librdmacm and DAT.
scripts:
  postinstall: after-install
  preremove: before-removal
overrides:
  deb:
    depends: [libc6]
    recommends: ["darter-libs (= ${VERSION}-1)"]
    suggests: [ibverbs-providers, librdmacm1, libibumad3]
  rpm:
    depends: [glibc]
    recommends: ["darter-libs = ${VERSION}-1"]
    suggests: [libibverbs, librdmacm, libibumad]
