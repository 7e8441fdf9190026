// Package structure tests that the source keeps the rules on imports in docs/architecture.md, and the
// variables in api. It has no code of its own, and reads the files for every system and build tag.
package structure
