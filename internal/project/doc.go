// Package project holds the tests of the module as a whole: which way its
// imports point, that its public API keeps its promises, that its schema fits its nets, and that it installs.
package project
