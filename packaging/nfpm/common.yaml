# packaging/dist puts this before each of the other files here. It sets the variables, and
# runs nfpm in a folder whose usr holds the package's files.
name: ${NAME}
arch: ${ARCH}
version: ${VERSION}
version_schema: none
release: "1"
maintainer: ${MAINTAINER}
homepage: https://github.com/darter-rdma/darter
license: Apache-2.0
priority: optional
contents:
  - src: usr
    dst: /usr
    type: tree
