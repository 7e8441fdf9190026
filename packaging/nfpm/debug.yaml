section: debug
description: |
  Debugging symbols for Darter
  Debuggers and profilers find here the symbols of the command darter and of
  its C libraries.
overrides:
  deb:
    depends: ["darter (= ${VERSION}-1) | darter-libs (= ${VERSION}-1)"]
