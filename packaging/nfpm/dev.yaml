section: libdevel
description: |
  Headers for Darter's DAT libraries
  These files build C and C++ programs on DAT 2.0 or 1.2 (uDAPL).
  pkg-config has the flags, under the names darter-dat2 and darter-dat.
overrides:
  deb:
    depends: ["darter-libs (= ${VERSION}-1)", "darter-dat1 (= ${VERSION}-1)"]
  rpm:
    depends: ["darter-libs = ${VERSION}-1", "darter-dat1 = ${VERSION}-1"]
