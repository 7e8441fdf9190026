// Package scale tests a node with very many peers. Its tests print their figures with -v, and
// docs/performance.md has the flags for the full sizes.
package scale
