section: libs
description: |
  Darter's library for DAT 1.2
  With this libdat.so.1, programs that were written to the older version of
  DAT (uDAPL) run on Darter.
overrides:
  deb:
    depends: ["darter-libs (= ${VERSION}-1)", "libc6 (>= ${GLIBC})"]
  rpm:
    depends: ["darter-libs = ${VERSION}-1", "glibc >= ${GLIBC}"]
