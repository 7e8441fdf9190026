// Package sys holds Darter's system calls, unsafe code and assembly, behind
// small typed functions.
package sys
