// Package apidiff tests that the public packages keep what api/go records of them. It has no code
// of its own, and is a module so that its tools stay out of users' builds.
//
// The record is Go source with empty bodies, which people can review and every later Go can read.
package apidiff
